"""The runs that are kept from each released format, and their inputs.

To add a format's runs: `PYTHONPATH=$PWD python tests/released/runs.py FOLDER`, in a clone of that release.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from lightning.pytorch.callbacks import Checkpoint
from PIL import Image

CLASSES = ["red", "green", "blue"]
ARRAYS = "--data=Arrays --data.train=train.npz --data.test=test.npz --data.noise=Symmetric --data.noise.rate=0.3"
CNN7 = "--model.network=CNN7 --model.network.width=0.03125 --optimizer=Adam --optimizer.lr=0.01"
PHOTOS = "--data=ImageFolder --data.root=photos --data.image_size=32"
RUNS = {
    "triage": f"--model=Triage --model.network=FastCNN --model.network.width=0.0625 {ARRAYS}",
    "grip": f"--model=GRIP {CNN7} {ARRAYS}",
    "inscorr": f"--model=MInsCorr {CNN7} {ARRAYS}",
    "coteaching": f"--model=CoTeaching {CNN7} {ARRAYS}",
    "search": f"--model=S2E --model.rounds=2 --model.candidates=2 --model.trial_epochs=2 {CNN7} {ARRAYS}",
    "photos": f"--model=Triage --model.network=test_convnext --model.pretrained=false --optimizer=SGD {PHOTOS}",
}
EPOCHS = 7
QUIET = ["--trainer.accelerator=cpu", "--trainer.precision=32-true", "--trainer.enable_progress_bar=false"]


class SaveMiddle(Checkpoint):
    """After five epochs: within S2E's search, and past every other method's warm-up or switch."""

    def on_train_epoch_end(self, trainer, method):
        if trainer.current_epoch == 4:
            trainer.save_checkpoint(trainer.results.folder / "middle.ckpt")


def write_inputs(folder):
    """By arithmetic and without compression, so that no library's version changes a byte."""
    labels = np.arange(90) % 3
    images = (np.arange(90 * 8 * 8 * 3) ** 2 % 151).astype(np.uint8).reshape(90, 8, 8, 3)
    images[np.arange(90), :, :, labels] += 100
    np.savez(folder / "train.npz", images=images[:72], labels=labels[:72], classes=CLASSES)
    np.savez(folder / "test.npz", images=images[72:], labels=labels[72:], classes=CLASSES)
    for number, (image, label) in enumerate(zip(images[:45], labels, strict=False)):
        (folder / "photos" / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.repeat(5, 0).repeat(6, 1)).save(folder / "photos" / CLASSES[label] / f"{number}.ppm")


def write_run(name, folder, scratch):
    def lnoise(*arguments):
        subprocess.run([sys.executable, "-m", "lnoise", *arguments, *QUIET], cwd=scratch, check=True)

    options = [f"--trainer.max_epochs={EPOCHS}", f"--trainer.default_root_dir=runs/{name}", "--data.batch_size=8"]
    # The photos' network is too large to keep twice.
    options += ["--trainer.callbacks+=tests.released.runs.SaveMiddle"] * (name != "photos")
    lnoise("fit", *RUNS[name].split(), *options)
    lnoise("predict", f"--ckpt_path=runs/{name}/last.ckpt")
    shutil.copytree(scratch / "runs" / name, folder / name, ignore=shutil.ignore_patterns("best.ckpt", "report.html"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write_inputs(Path(temporary))
        for run_name in RUNS:
            write_run(run_name, Path(sys.argv[1]), Path(temporary))
