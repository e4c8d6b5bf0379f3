model:
  class_path: MInsCorr
  init_args:
    ramp_epochs: 10
