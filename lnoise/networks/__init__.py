"""Networks. Each is built from a class count and takes pixels in [0, 1]."""

from lnoise.networks.backbone import Backbone
from lnoise.networks.cnn7 import CNN7
from lnoise.networks.fast_cnn import FastCNN

__all__ = ["CNN7", "Backbone", "FastCNN"]
