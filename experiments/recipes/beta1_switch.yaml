# Co-teaching's code, and that of its descendants, lowers Adam's first beta when the decay starts.
lr_scheduler:
  class_path: lnoise.LinearDecay
  init_args: {decay_beta1: 0.1}
