"""InsCorr's second phase: when it starts, its loss, and the perturbations of the discarded images."""
