"""The share of wrong samples, from a network that need not be good."""

import torch
from torch import Tensor

# The tail is as small as the number of samples allows: a smaller one holds fewer right labels, but scatters more.
TAIL_SAMPLES = 150
SMALLEST_TAIL = 0.1
LARGEST_TAIL = 0.3


def wrong_share(logits: Tensor, labels: Tensor) -> Tensor:
    """Storey's (2002) estimate, from the N x C logits of samples that the network has not trained on.

    A label that has nothing to do with its image is as likely at the foot of the image's ranking of the classes as
    anywhere else, where even a weak network seldom puts a right one. Flips between like classes are not counted.
    """
    shares = torch.zeros_like(logits[0]).index_add_(0, labels, torch.ones_like(logits[:, 0])) / len(labels)
    # That a network favours a class everywhere says nothing about any one label.
    leads = logits - logits.mean(0)
    below = ((leads < leads.gather(1, labels[:, None])) * shares).sum(1)
    tail = min(max(TAIL_SAMPLES / len(labels), SMALLEST_TAIL), LARGEST_TAIL)
    unrelated = ((tail - below) / shares[labels]).clamp(0, 1).mean() / tail
    # Some unrelated labels are right by luck.
    return unrelated.clamp(max=1) * (1 - shares.square().sum())
