# GRIP's settings for Web-bird. Give it after recipes/webfg.yaml.
data:
  init_args:
    subset: bird
model:
  init_args:
    warm_up_epochs: 5
    deviations: 0.5
    deviation_ramp_epochs: 0
    relabel_threshold: 0.04
