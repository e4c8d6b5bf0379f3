"""The commands that need no Trainer. Each reads its options before it imports anything heavy."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from lnoise.cli.start_up import heavy_imports
from lnoise.core.defaults import DEFAULT_ENCODER
from lnoise.storage import allowed, run_folder

TRUST_HELP = "The import paths of your own classes and functions, which a checkpoint may then use."


def _of_type(kind: type) -> Callable[[str], Any]:
    """A value as the other commands take it."""

    def parse(text: str) -> Any:
        import yaml

        with suppress(yaml.YAMLError):
            if isinstance(value := yaml.load(text, yaml.SafeLoader if kind is bool else yaml.BaseLoader), kind):
                return value
        raise argparse.ArgumentTypeError(f"{text!r} is not a {kind.__name__}")

    return parse


def _audit(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("lnoise audit", description="Find wrong labels and out-of-set images.")
    add = parser.add_argument
    add("path", type=Path, help="A folder, a list of paths and labels, shards, or an .npz of images or features.")
    add("--out", type=Path, default=Path("audit"), help="The folder for the results. By default audit.")
    add("--test", type=Path, help="A test set, whose labels and copies are looked at too.")
    add(
        "--pred_probs", type=Path, help="An .npy of your own model's out-of-sample probabilities, as a further witness."
    )
    add("--encoder", default=DEFAULT_ENCODER, help="A pretrained timm model. By default %(default)s.")
    add("--image_size", type=int, help="The encoder's input side. By default 192, or 160 for small images.")
    add("--descriptions", type=_of_type(dict), help="Words for classes, as in '{mew: a small pink cartoon cat}'.")
    add("--root", type=Path, help="The folder that a list's images are in. By default the list's own.")
    for role in ("path", "label", "split", "group"):
        add(f"--{role}_column", metavar="NAME", help=f"A list's column of {role}s, by its name or its number from 1.")
    add("--splits", type=_of_type(dict), help="What folders or a column's values mean, as in '{a: train, b: test}'.")
    add("--missing_labels", type=_of_type(list), help="The labels that mean no label, as in '[NA, unknown]'.")
    add("--ignore_case", type=_of_type(bool), help="true or false: whether the labels Cat and cat are one class.")
    add("--combined_labels", type=_of_type(bool), default=False, help="true to take cat|dog as a class of its own.")
    add("--encoding", help="That of a list in neither UTF-8, UTF-16 nor Windows-1252.")
    add("--cache_dir", type=Path, help="Where images and features are kept. By default ~/.cache/lnoise.")
    add("--device", help="Such as cpu or cuda:1. By default a GPU if there is one.")
    options = vars(parser.parse_args(arguments))
    with heavy_imports():
        from lnoise.auditing.account import in_words
        from lnoise.auditing.inputs import is_arrays
        from lnoise.auditing.launch import with_other_processes
        from lnoise.auditing.run import audit

        if not is_arrays(options["path"]):
            import lnoise.data  # noqa: F401
    with with_other_processes(options) as own:
        table = audit(**own)
    if not table.empty:
        print(in_words(table.attrs["summary"], Path(table.attrs["folder"])))


def _export(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("lnoise export", description="Write a model that runs without lnoise.")
    parser.add_argument("--ckpt_path", type=Path, required=True, help="The checkpoint.")
    parser.add_argument("--out", type=Path, help="A .pt2 or .onnx file. By default model.pt2 beside the checkpoint.")
    parser.add_argument("--trust", nargs="+", action="extend", default=[], help=TRUST_HELP)
    options = parser.parse_args(arguments)
    allowed.trust(*options.trust)
    with heavy_imports():
        from lnoise.export import export
        from lnoise.methods.loading import load_method
    path = options.out or run_folder.unused(options.ckpt_path.with_name("model.pt2"))
    export(load_method(options.ckpt_path), path)
    print(f"Wrote {path}")


COMMANDS = {"audit": _audit, "export": _export}
