"""Defaults that `--help` and a sweep need, which they know without importing PyTorch."""

DEFAULT_ENCODER = "vit_small_patch14_dinov2.lvd142m"
DEFAULT_ENCODER_SIZE = 112
FIRST_PHASE_FILE = "first_phase.ckpt"
# JoCoR's published weight leaves the labels so small a part of the loss that fewer steps end before they are learnt.
STEPS_FOR_PUBLISHED_WEIGHT = 15_000
