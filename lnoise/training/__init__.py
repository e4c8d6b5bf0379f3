"""The Trainer, its checkpoints, and the direct loop with its CUDA graphs."""
