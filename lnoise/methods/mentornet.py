from lnoise.methods.parts.small_loss import KnownRate


class MentorNet(KnownRate):
    """Self-teach MentorNet (Jiang et al., 2018): one network trains on the smallest losses of each batch.

    Paper: https://arxiv.org/abs/1712.05055
    """

    replayable = True
