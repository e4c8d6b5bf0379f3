from lnoise.methods.parts.small_loss import KnownRate


class CoTeaching(KnownRate):
    """Co-teaching (Han et al., 2018): each of two networks learns from the other's smallest losses."""

    replayable = True
    network_count = 2
