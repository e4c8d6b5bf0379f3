"""Callbacks that drive a method's phases, and that write a run's results."""

from lnoise.callbacks.class_figures import ClassFigures
from lnoise.callbacks.correction.switch import CorrectionSwitch, FirstPhaseCheckpoint
from lnoise.callbacks.predictions import PredictionWriter
from lnoise.callbacks.results import RunResults
from lnoise.callbacks.selection_metrics import SelectionMetrics
from lnoise.callbacks.soft_label_ema import SoftLabelEMA
from lnoise.callbacks.stages import Stages
from lnoise.callbacks.warm_up import WarmUp

__all__ = [
    "ClassFigures",
    "CorrectionSwitch",
    "FirstPhaseCheckpoint",
    "PredictionWriter",
    "RunResults",
    "SelectionMetrics",
    "SoftLabelEMA",
    "Stages",
    "WarmUp",
]
