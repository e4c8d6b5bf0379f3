# GRIP for scales/subset.yaml. A network memorises 10,000 images within ten epochs, so selection starts sooner and is
# stricter. gamma is 0.5, as in the paper's sensitivity study.
model:
  class_path: GRIP
  init_args:
    entropy_weight: 0.5
    warm_up_epochs: 5
    deviations: 0.0
    deviation_ramp_epochs: 5
    relabel_threshold: 0.03
