# GRIP's settings for Web-aircraft. Give it after recipes/webfg.yaml.
data:
  init_args:
    subset: aircraft
model:
  init_args:
    warm_up_epochs: 5
    deviations: 0.8
    deviation_ramp_epochs: 5
    relabel_threshold: 0.02
