"""The audit beside cleanlab, on the very same features. It prints the tables of docs/benchmarks.md.

python -m experiments.benchmarks.audit quality --root data

The last 10,000 CIFAR-10 images are for development, and `quality` scores none of them. `people` needs two more
files in `root`: duplicates_cifar10.csv from github.com/cvjena/cifair, and cifar10_mturk.json from
github.com/cleanlab/label-errors.
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

import lnoise
from experiments.benchmarks.tables import print_table
from lnoise.auditing.run import default_device
from lnoise.core.defaults import DEFAULT_ENCODER
from lnoise.detection.sorting import sort_samples
from lnoise.networks.class_names import name_features
from lnoise.networks.encoder import SMALL_IMAGE_SIZE, Encoder
from lnoise.storage.npz import read_npz

SCORED = 40_000
SCORED_OUTSIDE = 4000
PICKUP_TRUCK = 58
DEFAULT = Encoder(size=SMALL_IMAGE_SIZE)
ENCODERS = [
    (DEFAULT_ENCODER, SMALL_IMAGE_SIZE),
    ("vit_small_patch14_dinov2.lvd142m", 112),
    ("convnext_atto.d2_in1k", 128),
    ("resnet18.tv_in1k", 128),
]
# Features, given labels, and true labels with -1 for out of set.
Case = tuple[np.ndarray, np.ndarray, np.ndarray]


def embedded(images: np.ndarray, encoder: Encoder) -> np.ndarray:
    data = lnoise.Arrays({"images": images, "labels": np.zeros(len(images))}, val_fraction=0, batch_size=256)
    return encoder.features(data.train_set, default_device()).numpy()


def cifar(root: Path, name: str, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    getattr(lnoise, name.upper())(root).setup()
    arrays = read_npz(root / name / "train.npz")
    return arrays["images"][rows], arrays["labels"][rows]


def names_of(root: Path, count: int) -> torch.Tensor:
    """The features of the names of a case's `count` classes."""
    known = read_npz(root / ("cifar100" if count == 100 else "cifar10") / "test.npz")["classes"].tolist()
    names = name_features(DEFAULT, ["cat", "dog"] if count == 2 else known, None, default_device())
    assert names is not None
    return names


def human_labels(root: Path, kind: Any) -> np.ndarray:
    return lnoise.CIFAR10(root, noise=lnoise.HumanLabels(kind)).train_set.labels.numpy()


def noisy(features: np.ndarray, labels: np.ndarray, flipped: float, replaced: float = 0, pool: Any = None) -> Case:
    rng = np.random.default_rng(0)
    classes = labels.max() + 1
    features = features.copy()
    given = labels.copy()
    truth = labels.copy()
    bounds = (np.cumsum([replaced, flipped]) * len(labels)).round().astype(int)
    outside, wrong, _ = np.split(rng.permutation(len(labels)), bounds)
    if replaced:
        features[outside] = pool[: len(outside)]
        truth[outside] = -1
    given[wrong] = (given[wrong] + rng.integers(1, classes, len(wrong))) % classes
    return features, given, truth


def cases(root: Path) -> Iterator[tuple[str, Case]]:
    images, labels = cifar(root, "cifar10", slice(None))
    features = embedded(images, DEFAULT)
    for name, kind in (("aggregate", "aggregate"), ("random 1", "random1"), ("worst", "worst")):
        yield f"CIFAR-10N {name}", (features, human_labels(root, kind), labels)
    features = features[:SCORED]
    labels = labels[:SCORED]
    rare = np.random.default_rng(0).random(SCORED) < 0.01 ** (labels / 9)
    pets = np.isin(labels, (3, 5))
    for name, inputs in {
        "40,000 images": (features, labels),
        "200 images": (features[:200], labels[:200]),
        "Cats and dogs": (features[pets], labels[pets] // 5),
        "Unbalanced 100 to 1": (features[rare], labels[rare]),
    }.items():
        yield f"{name}, clean", noisy(*inputs, 0)
        yield f"{name}, 20% flipped", noisy(*inputs, 0.2)
    outside_images, outside_labels = cifar(root, "cifar100", slice(SCORED_OUTSIDE))
    hundred = embedded(outside_images, DEFAULT)
    yield "100 classes, clean", noisy(hundred, outside_labels, 0)
    yield "100 classes, 20% flipped", noisy(hundred, outside_labels, 0.2)
    pool = hundred[outside_labels != PICKUP_TRUCK]
    yield "10,000, 39% replaced", noisy(features[:10_000], labels[:10_000], 0, 0.39, pool)
    yield "10,000, 20% replaced, 20% flipped", noisy(features[:10_000], labels[:10_000], 0.2, 0.2, pool)


def by_cleanlab(features: np.ndarray, labels: np.ndarray, outliers: bool) -> dict[str, Any]:
    """Its label issues, with its outliers if asked, and the rule "the prediction differs from the label"."""
    from cleanlab import Datalab
    from cleanlab.filter import find_label_issues

    start = time.perf_counter()
    # Of unit length, so that the default regularisation suits them.
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    p = cross_val_predict(LogisticRegression(max_iter=300), unit, labels, cv=5, method="predict_proba")
    found = {"flagged": find_label_issues(labels, p, n_jobs=1), "score": 1 - p[np.arange(len(p)), labels]}
    found["probabilities"] = p
    found |= {"differs": p.argmax(1) != labels, "label_seconds": time.perf_counter() - start}
    if outliers:
        lab = Datalab({"label": labels}, label_name="label", verbosity=0)
        lab.find_issues(features=features, issue_types={"outlier": {}})
        rows = lab.get_issues("outlier")
        found |= {"outlier": rows["is_outlier_issue"].to_numpy(), "outside": -rows["outlier_score"].to_numpy()}
    return found | {"seconds": time.perf_counter() - start}


def quality(options: argparse.Namespace) -> None:
    print("| Data | Noise | Estimate | Out of set | lnoise | cleanlab | Differs |\n" + "|---" * 7 + "|")
    for name, (features, given, truth) in cases(options.root):
        is_open = bool((truth < 0).any())
        wrong = (given != truth)[:SCORED]
        names = names_of(options.root, int(given.max()) + 1)
        beliefs = sort_samples(torch.from_numpy(features), torch.from_numpy(given), len(names), names=names).beliefs
        suspicion = beliefs.wrong.numpy()
        outside = beliefs.chances[:, -1].numpy()
        ours = {"flagged": suspicion > 0.5, "score": suspicion, "outside": outside}
        theirs = by_cleanlab(features, given, is_open)
        theirs["flagged"] |= theirs.get("outlier", False)
        cells = [f"{found['flagged'][:SCORED].mean():.1%} flagged" for found in (ours, theirs)]
        cells.append(f"{theirs['differs'][:SCORED].mean():.1%} flagged")
        if wrong.any():
            target, ranking = (truth < 0, "outside") if is_open else (wrong, "score")
            f1 = [f1_score(wrong, flags[:SCORED]) for flags in (ours["flagged"], theirs["flagged"], theirs["differs"])]
            auroc = [roc_auc_score(target, found[ranking][:SCORED]) for found in (ours, theirs)]
            cells = [f"{f1[0]:.3f} / {auroc[0]:.3f}", f"{f1[1]:.3f} / {auroc[1]:.3f}", f"{f1[2]:.3f}"]
        rates = wrong.mean(), ours["flagged"][:SCORED].mean(), ((suspicion > 0.5) & (2 * outside > suspicion)).mean()
        print(f"| {name} | {' | '.join([*(f'{rate:.1%}' for rate in rates), *cells])} |", flush=True)


def probabilities(options: argparse.Namespace) -> None:
    """The F1 from the same out-of-sample probabilities."""
    rows = slice(5000)
    images, truth = cifar(options.root, "cifar10", rows)
    features = embedded(images, DEFAULT)
    labels = {f"CIFAR-10N {kind}": human_labels(options.root, kind)[rows] for kind in ("aggregate", "worst")}
    print("| Labels | Probabilities | Features | Both | cleanlab | Differs |\n" + "|---" * 6 + "|")
    for name, given in (labels | {"20% flipped": noisy(features, truth, 0.2)[1], "Clean": truth}).items():
        theirs = by_cleanlab(features, given, outliers=False)
        alone, embedding = {"pred_probs": theirs["probabilities"]}, {"features": features}
        tables = (lnoise.audit({"labels": given} | arrays) for arrays in (alone, embedding, alone | embedding))
        flags = [*(table.sort_values("index")["verdict"] != "clean" for table in tables)]
        flags += [theirs["flagged"], theirs["differs"]]
        wrong = given != truth
        cells = [f"{f1_score(wrong, found):.3f}" if wrong.any() else f"{found.mean():.1%} flagged" for found in flags]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _timed_audit(features: np.ndarray, labels: np.ndarray, copies: int) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    audit = lnoise.audit
    # Larger sets are made of points between two images of a class.
    by_class = np.argsort(labels, kind="stable")
    parts = [features[by_class]]
    parts += [(parts[0] + np.roll(parts[0], rng.integers(1, 100), 0)) / 2 for _ in range(copies - 1)]
    content = {"features": np.concatenate(parts) if copies > 1 else features}
    content["labels"] = np.tile(labels[by_class], copies) if copies > 1 else labels
    del parts
    start = time.perf_counter()
    audit(content, device="cpu")
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def speed(options: argparse.Namespace) -> None:
    features = embedded(cifar(options.root, "cifar10", slice(None))[0], DEFAULT)
    labels = human_labels(options.root, "worst")
    for copies in options.copies:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds, gigabytes = pool.apply(_timed_audit, (features, labels, copies))
        print(f"lnoise, {copies * len(labels):,} samples: {seconds:.1f} s, {gigabytes:.1f} GB at the peak", flush=True)
    found = by_cleanlab(features, labels, outliers=True)
    print(
        f"cleanlab, {len(labels):,} samples: {found['seconds']:.1f} s, {found['label_seconds']:.1f} s without outliers"
    )


def encoders(options: argparse.Namespace) -> None:
    rows = slice(SCORED, SCORED + 2000)
    images, truth = cifar(options.root, "cifar10", rows)
    given = human_labels(options.root, "random1")[rows]
    torch.set_num_threads(1)
    print("| Encoder | Size | Images per second | F1 | AUROC |\n" + "|---" * 5 + "|")
    for name, size in ENCODERS:
        with tempfile.TemporaryDirectory() as empty:
            encoder = Encoder(name, size, cache_dir=Path(empty))
            clock = time.process_time if default_device().type == "cpu" else time.perf_counter
            embedded(images[:16], encoder)
            start = clock()
            features = embedded(images, encoder)
            rate = (len(images) - 16) / (clock() - start)
        table = lnoise.audit({"features": features, "labels": given}).sort_values("index")
        f1 = f1_score(given != truth, table["verdict"] != "clean")
        auroc = roc_auc_score(given != truth, table["score"])
        print(f"| `{name}` | {size} | {rate:.0f} | {f1:.3f} | {auroc:.3f} |", flush=True)


def people(options: argparse.Namespace) -> None:
    """Against people's judgements of CIFAR-10's test set: ciFAIR's duplicates, and Northcutt et al.'s wrong labels."""
    with tempfile.TemporaryDirectory() as out:
        start = time.process_time()
        lnoise.audit(lnoise.CIFAR10(options.root, val_fraction=0), out)
        print(f"The audit took {time.process_time() - start:.0f} CPU seconds.")
        copies, ranked = (pd.read_csv(Path(out, f"{name}.csv")) for name in ("duplicates", "held_out_issues"))
    leaks = copies[(copies["split"] == "test") & copies["reason"].str.contains("splits")]["index"]
    known = set(pd.read_csv(options.root / "duplicates_cifar10.csv")["TestID"])
    print(
        f"{len(leaks)} test images have a copy in the training set; {leaks.isin(known).sum()} of ciFAIR's {len(known)}."
    )
    judged = json.loads((options.root / "cifar10_mturk.json").read_bytes())
    wrong = [row["id"] for row in judged if row["mturk"]["given"] < 3]
    first = ranked["index"][: len(judged)]
    print(f"{first.isin(wrong).sum()} of the {len(wrong)} confirmed errors are among the first {len(first)}.")


def at_scale(options: argparse.Namespace) -> None:
    """Drawn features of 1,000 classes, with a fifth of the labels flipped."""
    generator = torch.Generator().manual_seed(0)
    centres = torch.randn(1000, DEFAULT.width, generator=generator)
    truth = torch.randint(1000, (options.samples,), generator=generator)
    features = torch.empty(len(truth), DEFAULT.width).normal_(0, 4, generator=generator)
    for rows in torch.arange(len(truth)).split(10_000):
        features[rows] += centres[truth[rows]]
    given = truth.where(torch.rand(len(truth), generator=generator) > 0.2, truth.roll(1))
    start = time.process_time()
    table = lnoise.audit({"features": features.numpy(), "labels": given.numpy()}).sort_values("index")
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{seconds:.0f} CPU seconds, {peak:.1f} GB, F1 {f1_score(given != truth, table['verdict'] != 'clean'):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10], help="For speed: the sizes, in 50,000s.")
    parser.add_argument("--samples", type=int, default=2_400_000, help="For at_scale.")
    print_table(parser, quality, probabilities, speed, encoders, people, at_scale)


if __name__ == "__main__":
    main()
