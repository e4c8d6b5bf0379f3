"""Several trainings within one fit, such as S2E's trials and its final run."""

from dataclasses import dataclass


@dataclass
class Timeline:
    """The length of each stage in epochs. The last is the final training."""

    lengths: list[int]

    @property
    def final_stage(self) -> int:
        return len(self.lengths) - 1

    def locate(self, epoch: int) -> tuple[int, int]:
        """The stage of one of the Trainer's epochs, and the epoch within it. Later epochs count as the very last."""
        for stage, length in enumerate(self.lengths):
            if epoch < length:
                return stage, epoch
            epoch -= length
        return self.final_stage, self.lengths[-1] - 1
