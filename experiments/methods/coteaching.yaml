model:
  class_path: CoTeaching
  init_args:
    ramp_epochs: 10
