"""The `lnoise` command. It imports nothing heavy until it knows that there is work to do."""

import sys
import warnings

from lnoise.commands import COMMANDS
from lnoise.errors import InputError, RunError
from lnoise.start_up import heavy_imports

USAGE = """\
usage: lnoise COMMAND [options]

Train image classifiers on wrong labels and open-set noise.

commands:
  audit     find the wrong labels and out-of-set images in a folder, a list or an .npz
  fit       train a method; write checkpoints, metrics and a report of the label issues
  validate  score a checkpoint on the validation split
  test      score a checkpoint on the test set
  predict   write a checkpoint's predictions to a CSV file
  export    write a model that runs without lnoise (torch.export or ONNX)

examples:
  lnoise audit photos --out audit
  lnoise fit --data ImageFolder --data.root photos
  lnoise fit --data Digits --data.noise Symmetric --data.noise.rate 0.5
  lnoise fit --model MentorNet --model.noise_rate 0.4 --data Arrays --data.train a.npz --data.test b.npz
  lnoise test --ckpt_path runs/run_1/last.ckpt
  lnoise predict --ckpt_path runs/run_1/last.ckpt --images new_photos

more help:
  lnoise audit --help                  the audit's options
  lnoise fit --help                    the methods, the data sets and the trainer's options
  lnoise fit --model.help Triage       one method's options
  lnoise fit --data.help CIFAR10       one data set's options"""


def main() -> None:
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print(USAGE)
        return
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        if sys.argv[1] in COMMANDS:
            COMMANDS[sys.argv[1]](sys.argv[2:])
        else:
            with heavy_imports():
                from lnoise.cli import run
            run()
    except (InputError, RunError, OSError) as error:
        sys.exit(f"lnoise: error: {error}")


if __name__ == "__main__":
    main()
