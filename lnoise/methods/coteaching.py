from lnoise.methods.parts.small_loss import KnownRate


class CoTeaching(KnownRate):
    """Co-teaching (Han et al., 2018): each of two networks learns from the other's smallest losses.

    Paper: https://arxiv.org/abs/1804.06872
    """

    replayable = True
    network_count = 2
