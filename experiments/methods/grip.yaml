# GRIP's settings for CIFAR.
model:
  class_path: GRIP
  init_args:
    soft_weight: 0.5
    entropy_weight: 1.0
    momentum: 0.5
    warm_up_epochs: 10
    deviations: 0.2
    deviation_ramp_epochs: 5
    relabel_threshold: 0.03
