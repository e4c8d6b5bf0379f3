"""Finding wrong labels and out-of-set images from features. `lnoise.audit` and Triage are built on it."""

DEFAULT_ENCODER, DEFAULT_SIZE = "vit_small_patch14_dinov2.lvd142m", 112
