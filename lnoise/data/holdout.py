"""Choosing the validation split."""

import numpy as np

from lnoise.data.corpus import Corpus


def held_out(corpus: Corpus, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """About `fraction` of the used positions, though never all of a class."""
    if corpus.groups is not None:
        return _whole_groups(corpus, corpus.groups[corpus.used], fraction, rng)
    classes = corpus.by_class()
    sizes = np.array([len(members) for members in classes])
    # Rounding the running total keeps the overall share right when classes are small.
    counts = np.minimum(np.diff((fraction * sizes.cumsum()).round(), prepend=0), sizes - 1).clip(0)
    return np.sort(np.concatenate([rng.permutation(c)[: int(n)] for c, n in zip(classes, counts, strict=True)]))


def _whole_groups(corpus: Corpus, groups: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    order = np.argsort(groups, kind="stable")
    members = np.split(corpus.used[order], np.flatnonzero(np.diff(groups[order])) + 1)
    remaining = np.bincount(corpus.labels[corpus.used])
    wanted = fraction * len(corpus.used)
    chosen = [corpus.used[:0]]
    for group in (members[number] for number in rng.permutation(len(members))):
        # A group may overshoot by half its size, and the first by more, so that there is a split at all.
        if wanted <= 0 or (len(group) > 2 * wanted and len(chosen) > 1):
            continue
        labels, counts = np.unique(corpus.labels[group], return_counts=True)
        if np.all(counts < remaining[labels]):
            remaining[labels] -= counts
            wanted -= len(group)
            chosen.append(group)
    return np.sort(np.concatenate(chosen))
