"""The methods, one LightningModule each."""

from lnoise.methods.agce import AGCE
from lnoise.methods.base import Method
from lnoise.methods.cmwnet import CMWNet
from lnoise.methods.coldl import CoLDL
from lnoise.methods.coteaching import CoTeaching
from lnoise.methods.coteaching_plus import CoTeachingPlus
from lnoise.methods.cross_entropy import CrossEntropy
from lnoise.methods.decoupling import Decoupling
from lnoise.methods.dividemix import DivideMix
from lnoise.methods.elr import ELR
from lnoise.methods.forward import Forward
from lnoise.methods.gce import GCE
from lnoise.methods.grip import GRIP
from lnoise.methods.inscorr import MInsCorr, Mix, SInsCorr
from lnoise.methods.jocor import JoCoR
from lnoise.methods.joint import Joint
from lnoise.methods.josrc import JoSRC
from lnoise.methods.label_smoothing import LabelSmoothing
from lnoise.methods.mentornet import MentorNet
from lnoise.methods.ncerce import NCERCE
from lnoise.methods.ols import OLS
from lnoise.methods.peer_learning import PeerLearning
from lnoise.methods.plc import PLC
from lnoise.methods.s2e import S2E
from lnoise.methods.sce import SCE
from lnoise.methods.selc import SELC
from lnoise.methods.self_adaptive import SelfAdaptive
from lnoise.methods.selfie import SELFIE
from lnoise.methods.sigua import SIGUA
from lnoise.methods.subcenter import SubCenter
from lnoise.methods.triage import Triage

__all__ = [
    "AGCE",
    "ELR",
    "GCE",
    "GRIP",
    "NCERCE",
    "OLS",
    "PLC",
    "S2E",
    "SCE",
    "SELC",
    "SELFIE",
    "SIGUA",
    "CMWNet",
    "CoLDL",
    "CoTeaching",
    "CoTeachingPlus",
    "CrossEntropy",
    "Decoupling",
    "DivideMix",
    "Forward",
    "JoCoR",
    "JoSRC",
    "Joint",
    "LabelSmoothing",
    "MInsCorr",
    "MentorNet",
    "Method",
    "Mix",
    "PeerLearning",
    "SInsCorr",
    "SelfAdaptive",
    "SubCenter",
    "Triage",
]
