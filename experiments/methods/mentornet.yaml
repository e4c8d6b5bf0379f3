model:
  class_path: MentorNet
  init_args:
    ramp_epochs: 10
