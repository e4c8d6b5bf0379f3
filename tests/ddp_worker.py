"""Run by each rank of a DDP launch: trains every method and saves what came out, for test_ddp.py to compare."""

import sys
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint

from lnoise.detection.noise_model import NoiseModel
from tests.helpers import EPOCHS, METHODS, data, fit, method, own_loader, state_of, trainer
from tests.stand_ins import stand_in_for_models

VARIANTS = {
    "solved": ("Triage", {"network": None, "optimizer": None, "freeze": True}),
    "frozen": ("GRIP", {"network": None, "freeze": True}),
    "taught": ("Triage", {"optimizer": None, "pretrained": True, "teacher": True}),
    "balanced": ("CoTeaching", {"balance": True}),
}


def data_for(name):
    # The attack draws its own views on each rank, so only without augmentation is it the same on any number.
    return data(crop=False, flip=False) if name.endswith("InsCorr") else data()


def middle_checkpoint(folder):
    return sorted(Path(folder).iterdir(), key=lambda path: path.stat().st_mtime_ns)[-2]


def train(name, folder, stateful=False, **kwargs):
    name, settings = VARIANTS.get(name, (name, {}))
    model = method(name, stateful, **settings)
    every_epoch = ModelCheckpoint(f"{folder}/epochs", save_top_k=-1, save_on_train_epoch_end=True)
    runner = fit(model, data_for(name), folder=folder, callbacks=[every_epoch], **kwargs)
    scores = runner.results.table.sort_values("index")["score"].tolist()
    # The labels hardly fix some parameters of Triage's noise model, so it is compared by what it does.
    state = {
        key: value for key, value in state_of(model).items() if key.removeprefix("bank.") not in NoiseModel._fields
    }
    return {"state": state, "scores": scores, "test_loss": runner.results.summary["test_loss"]}


def train_on_own_loader(batch_size, **kwargs):
    model = method("MentorNet")
    runner = trainer("own", **kwargs)
    # Unshuffled, so that any number of ranks forms the same batches.
    sampler = torch.utils.data.DistributedSampler(range(41), shuffle=False) if kwargs else None
    runner.fit(model, own_loader(batch_size=batch_size, sampler=sampler))
    return {"state": state_of(model), "test": runner.test(model, own_loader(19, seed=1), verbose=False)[0]}


def main(devices, nodes):
    ddp = {"devices": devices, "num_nodes": nodes, "strategy": "ddp"}
    stand_in_for_models(pytest.MonkeyPatch())
    outcome = {name: train(name, name, **ddp) for name in [*METHODS, *VARIANTS]}
    if devices * nodes == 2:
        for name in METHODS:
            unbroken = train(name, f"{name}-bn", True, **ddp)
            resumed = train(name, f"{name}-again", True, ckpt_path=middle_checkpoint(f"{name}-bn/epochs"), **ddp)
            outcome[name] |= {"unbroken": unbroken, "resumed": resumed}
    outcome["own loader"] = train_on_own_loader(12 // (devices * nodes), **ddp)

    seen = []

    def note(trainer, model, batch, number):
        seen.append(batch[2].tolist())
        model.log(f"only_on_rank_{trainer.global_rank}", 1.0, on_step=False, on_epoch=True, batch_size=1)

    runner = fit(
        method("CrossEntropy"), data(val_fraction=0), callbacks=[LambdaCallback(on_train_batch_start=note)], **ddp
    )
    outcome["seen"] = [index for batch in seen[: len(seen) // EPOCHS] for index in batch]
    if runner.is_global_zero:
        alone = lightning.Trainer(accelerator="cpu", devices=1, logger=False, enable_progress_bar=False)
        outcome["alone"] = alone.test(runner.lightning_module, datamodule=data(), verbose=False)[0]["test_loss"]
        outcome["together"] = runner.results.summary["test_loss"]
    torch.save(outcome, f"rank{runner.global_rank}.pt")
    torch.distributed.barrier()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
