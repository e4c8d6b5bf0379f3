model:
  class_path: CoTeachingPlus
  init_args:
    ramp_epochs: 10
