from pathlib import Path

import lnoise
from tests.helpers import write_photo

KINDS = ["black", "grizzly", "teddy"]
# Each image's name, its class, and whether it is held out.
BEARS = [(f"{kind[0]}{number}", kind, number >= 4) for kind in KINDS for number in range(6)]
LABELS = {stem: kind for stem, kind, _ in BEARS}
TRAINED = {stem: kind for stem, kind, is_held in BEARS if not is_held}
HELD = {stem: kind for stem, kind, is_held in BEARS if is_held}


def write_bears(place="images/{stem}.jpg"):
    for seed, (stem, kind, is_held) in enumerate(BEARS):
        path = place(stem, kind, is_held) if callable(place) else place.format(stem=stem, kind=kind)
        write_photo(path, KINDS.index(kind), seed)


def write_list(header, line, name="list.csv"):
    """`line` is a function of a bear, or a format with its `stem`, `kind`, `number`, `held`, `split` and `hot`."""
    lines = [header] * bool(header)
    for row, (stem, kind, is_held) in enumerate(BEARS):
        fields = {"number": KINDS.index(kind), "held": is_held, "split": "test" if is_held else "train", "row": row}
        hot = ", ".join(str(int(kind == other)) for other in KINDS)
        lines.append(
            line(stem, kind, is_held) if callable(line) else line.format(stem=stem, kind=kind, hot=hot, **fields)
        )
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return name


def opened(source, **options):
    return lnoise.ImageList(source, **{"image_size": 8, "val_fraction": 0, "workers": 1} | options)


def labels_of(split):
    """By the files' names."""
    labels = [split.classes[label] for label in split.labels[split.index]]
    return {Path(path).stem: label for path, label in zip(split.paths(), labels, strict=True)}


def read(source, **options):
    """The labels of each split."""
    data = opened(source, **options)
    splits = {"train": data.train_set, "val": data.val_set, "test": next(iter(data.test_sets), None)}
    return {name: labels_of(split) for name, split in splits.items() if split}


def set_aside(source, **options):
    return "; ".join(opened(source, **options).input.set_aside)
