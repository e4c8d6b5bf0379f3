"""What every layer stands on: batches, per-sample state, ranks, seeds and the hardware."""
