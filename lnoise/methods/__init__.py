"""The methods, one LightningModule each."""

from lnoise.methods.base import Method
from lnoise.methods.cross_entropy import CrossEntropy
from lnoise.methods.grip import GRIP
from lnoise.methods.inscorr import MInsCorr, Mix, SInsCorr
from lnoise.methods.mentornet import MentorNet
from lnoise.methods.s2e import S2E

__all__ = ["GRIP", "S2E", "CrossEntropy", "MInsCorr", "MentorNet", "Method", "Mix", "SInsCorr"]
