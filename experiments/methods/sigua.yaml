model:
  class_path: SIGUA
  init_args:
    ramp_epochs: 10
