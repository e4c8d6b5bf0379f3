# GRIP's settings for Web-car. Give it after recipes/webfg.yaml.
data:
  init_args:
    subset: car
model:
  init_args:
    warm_up_epochs: 5
    deviations: 0.3
    deviation_ramp_epochs: 5
    relabel_threshold: 0.04
