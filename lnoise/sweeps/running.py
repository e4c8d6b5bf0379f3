"""Running a plan's fits, each in a process of its own."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from filelock import FileLock

from lnoise.core.defaults import FIRST_PHASE_FILE
from lnoise.sweeps.plan import Run

# The `lnoise` command, as a function of its arguments.
Main = Callable[[list[str]], None]


def finish(run: Run, main: Main) -> None:
    """Bring a run, and first those that it needs, to its end. Any number of processes may ask for the same one."""
    for needed in run.needs:
        finish(needed, main)
    fit = ["fit", *run.arguments, "--trainer.enable_progress_bar=false", f"--trainer.default_root_dir={run.folder}"]
    run.folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{run.folder}.lock"):
        if not run.is_finished and (run.folder / "last.ckpt").exists():
            main([*fit, f"--ckpt_path={run.folder / 'last.ckpt'}"])
        # A run that was killed before its first checkpoint has nothing to resume.
        if not run.is_finished:
            shutil.rmtree(run.folder, ignore_errors=True)
            main([*fit, f"--ckpt_path={run.base.folder / FIRST_PHASE_FILE}"] if run.base else fit)


def slots(per_device: int | None) -> list[dict[str, str]]:
    """The environment of each run that can go on at once: several to a GPU, or else one to a core."""
    import torch

    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]
    devices = visible * (per_device or 4) if count else [""] * (per_device or cores or 1)
    threads = str(max(1, (cores or 1) // len(devices)))
    return [{"CUDA_VISIBLE_DEVICES": device, "OMP_NUM_THREADS": threads} for device in devices]


def sweep(jobs: list[tuple[str, Run, list[str]]], environments: list[dict[str, str]]) -> int:
    """Run each job's command in a free slot. Returns the number that failed; the others go on regardless."""
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for environment in environments:
        free.put(environment)

    def work(job: tuple[str, Run, list[str]]) -> bool:
        name, run, command = job
        environment = free.get()
        log = run.folder.with_suffix(".log")
        log.parent.mkdir(parents=True, exist_ok=True)
        try:
            with log.open("a") as output:
                subprocess.run(command, env=os.environ | environment, stdout=output, stderr=output, check=False)
        finally:
            free.put(environment)
        has_failed = not run.is_finished or run.has_failed
        print(f"{name}: {f'FAILED, see {log}' if has_failed else 'finished'}", flush=True)
        return has_failed

    with ThreadPoolExecutor(len(environments)) as pool:
        return sum(pool.map(work, jobs))
