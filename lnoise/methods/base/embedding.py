"""A method's use of a frozen encoder: as its network's body, or as a judge of its images."""

from dataclasses import replace
from typing import TYPE_CHECKING

from torch import Tensor

from lnoise.core import ranks
from lnoise.core.batch import Batch
from lnoise.core.defaults import DEFAULT_ENCODER
from lnoise.core.feed import Feed, LoaderFeed, StandIns
from lnoise.core.lightning_internals import datamodule_of
from lnoise.networks.encoder import Encoder, encoder_for
from lnoise.networks.frozen import Frozen, as_features, as_images

if TYPE_CHECKING:
    from lnoise.methods.base import Method


class Embedding:
    def __init__(self, method: "Method") -> None:
        self.method = method
        self._replaced: list[Feed] = []

    def encoder(self) -> Encoder:
        """The network's own if that is frozen, or else the default."""
        builder = self.method.builder
        return builder.encoder or encoder_for(self.method.feed, DEFAULT_ENCODER, None, builder.cache_dir)

    def features(self, encoder: Encoder, feed: Feed) -> Tensor:
        """N x D on the CPU. A frozen network's are unit vectors."""
        if feed.stand_ins is not None:
            return as_features(feed.read(feed.index)).cpu()
        trainer = self.method.trainer
        show_progress = trainer.progress_bar_callback is not None and trainer.is_global_zero
        return encoder.features(feed, self.method.device, show_progress)

    def replace_images(self) -> None:
        """For a frozen network, each image of the fit is embedded once, and its features are read from then on."""
        method = self.method
        self.restore_images()
        if (encoder := method.builder.encoder) is None:
            return
        tests = getattr(datamodule_of(method.trainer), "test_sets", ())
        for feed in (method.feed, method.fitting.validation_feed, *tests):
            if feed is not None:
                feed.stand_ins = StandIns(feed.index, as_images(self.features(encoder, feed)).to(method.device))
                self._replaced.append(feed)

    def restore_images(self) -> None:
        while self._replaced:
            self._replaced.pop().stand_ins = None

    def with_features(self, batch: Batch) -> Batch:
        """A user's own DataLoader still gives pixels."""
        feed = self.method.feed
        if feed.stand_ins is None or not isinstance(feed, LoaderFeed):
            return batch
        return replace(batch, images=self.method.builder.as_input(feed.read(ranks.own(batch.index))))

    def standardise(self) -> None:
        method = self.method
        for member in method.members if method.builder.encoder else ():
            if isinstance(member, Frozen):
                member.standardise_by(method.feed.read(method.feed.index))
