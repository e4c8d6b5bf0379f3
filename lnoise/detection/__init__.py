"""Statistics on tensors: which labels are wrong, which images are copies, and whether a run can be believed."""
