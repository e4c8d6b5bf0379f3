model:
  class_path: JoCoR
  init_args:
    ramp_epochs: 10
