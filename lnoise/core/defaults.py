"""Defaults that `--help` and a sweep need, which they know without importing PyTorch."""

DEFAULT_ENCODER = "vit_base_patch16_siglip_224.v2_webli"
FIRST_PHASE_FILE = "first_phase.ckpt"
# JoCoR's published weight leaves the labels so small a part of the loss that fewer steps end before they are learnt.
STEPS_FOR_PUBLISHED_WEIGHT = 15_000
