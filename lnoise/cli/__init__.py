"""The `lnoise` command. It imports nothing heavy until it knows that there is work to do."""

import re
import sys
import warnings
from collections.abc import Sequence

import lnoise
from lnoise.cli.commands import COMMANDS
from lnoise.cli.start_up import heavy_imports
from lnoise.errors import InputError, RunError

USAGE = """\
usage: lnoise COMMAND [options]
       lnoise --version

Train image classifiers on wrong labels and open-set noise.

commands:
  audit     find the wrong labels and out-of-set images in a folder, a list, shards or an .npz
  fit       train a method; write checkpoints, metrics and a report of the label issues
  validate  score a checkpoint on the validation split
  test      score a checkpoint on the test set, or on any labelled images
  predict   write a checkpoint's predictions to a CSV file
  export    write a model that runs without lnoise (torch.export or ONNX)

examples:
  lnoise audit photos --out audit
  lnoise fit --data ImageFolder --data.root photos
  lnoise fit --data Digits --data.noise Symmetric --data.noise.rate 0.5
  lnoise fit --model MentorNet --model.noise_rate 0.4 --data Arrays --data.train a.npz --data.test b.npz
  lnoise test --ckpt_path runs/run_1/last.ckpt --images labelled_photos
  lnoise predict --ckpt_path runs/run_1/last.ckpt --images new_photos

more help:
  lnoise audit --help                  the audit's options
  lnoise fit --help                    the methods, the data sets and the trainer's options
  lnoise fit --model.help Triage       one method's options
  lnoise fit --data.help CIFAR10       one data set's options"""


def main(args: Sequence[str] | None = None) -> None:
    """Run the command `args`, by default the process's own."""
    command, *options = list(sys.argv[1:] if args is None else args) or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(f"lnoise {lnoise.__version__}" if command == "--version" else USAGE)
        return
    warnings.formatwarning = lambda message, *_, **__: f"warning: {_as_typed(message, command)}\n"
    try:
        if command in COMMANDS:
            COMMANDS[command](options)
        else:
            with heavy_imports():
                from lnoise.cli.lightning_commands import run
            run(command, options)
    except (InputError, RunError, OSError) as error:
        sys.exit(f"lnoise: error: {_as_typed(error, command)}")


def _as_typed(message: object, command: str) -> str:
    """The library names an option as Python does."""
    prefix = "--" if command in COMMANDS else "--data."
    return re.sub(r"the option `(\w+)`", rf"{prefix}\1", str(message))
