"""Rebuild a table of the papers, or one of ours.

python -m experiments sweep grip_cifar --seeds 0 1 2 --data.root=DIR

Options that are not listed here, written as --name=value, go to every `lnoise fit`.
"""

import argparse
import shlex
import sys
from pathlib import Path

from experiments import HERE
from lnoise import cli
from lnoise.errors import InputError, require
from lnoise.sweeps import running
from lnoise.sweeps.plan import Plan, Run, Scale, Table

COMMANDS = """sweep: run what is unfinished, then write the table. table: write the table and plots of what is finished.
list: print a command for each unfinished run, as for a SLURM array. run: do the one run that --number names."""


def parse(arguments: list[str]) -> tuple[argparse.Namespace, Plan]:
    parser = argparse.ArgumentParser("python -m experiments", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("command", choices=("sweep", "table", "list", "run"), help=COMMANDS)
    add("table", help=f"A file, or one of {', '.join(Table.names(HERE))}.")
    add("--seeds", type=int, nargs="+", default=[0])
    add("--scale", help="IMAGESxEPOCHS, such as 500x20: reduce every run to so many images per class and epochs.")
    add("--match", default="", help="Only the cells whose 'row: column' holds this regular expression.")
    add("--out", type=Path, default=Path("runs/sweep"), help="The folder for runs, tables and plots.")
    add("--per-device", type=int, help="Runs at once on each GPU, by default 4. Without a GPU, one per core.")
    add("--number", type=int, help="For run: the run's place in the table.")
    options, passed_on = parser.parse_known_args(arguments)
    for option in passed_on:
        require(option.startswith("--") and "=" in option, f"write options of lnoise fit as --name=value, not {option}")
    scale = Scale.parse(options.scale) if options.scale else None
    plan = Plan(Table.load(options.table, HERE), options.out.resolve(), options.seeds, scale, passed_on, options.match)
    require(plan.runs(), f"no cell of {plan.table.name} matches {options.match!r}")
    return options, plan


def _depth(run: Run) -> int:
    return max((1 + _depth(needed) for needed in run.needs), default=0)


def unfinished(plan: Plan, arguments: list[str]) -> list[tuple[str, Run, list[str]]]:
    """The name, run and command of each, with those that others need coming first."""
    command = [sys.executable, "-m", "experiments", "run", *arguments[1:]]
    jobs = {
        run.folder: (f"{row}: {column}, seed {seed}", run, [*command, f"--number={number}"])
        for number, ((row, column, seed), run) in enumerate(plan.runs().items())
        if not run.is_finished
    }
    return sorted(jobs.values(), key=lambda job: _depth(job[1]))


def write_table(plan: Plan) -> None:
    from lnoise.sweeps import plots, tabulate

    lines = tabulate.results(plan)
    stem = plan.out / (plan.table.name + (f"-{plan.scale.images}x{plan.scale.epochs}" if plan.scale else ""))
    print(tabulate.write_tables(plan, lines, stem))
    plots.write_plots(plan, lines, stem)
    print(f"The table and its plots are in {stem}*")


def main(arguments: list[str]) -> None:
    options, plan = parse(arguments)
    if options.command == "run":
        runs = list(plan.runs().values())
        require(options.number in range(len(runs)), f"--number must be from 0 to {len(runs) - 1}")
        running.finish(runs[options.number], cli.main)
    elif options.command == "list":
        for *_, command in unfinished(plan, arguments):
            print(shlex.join(command))
    elif options.command == "table":
        write_table(plan)
    else:
        failed = running.sweep(unfinished(plan, arguments), running.slots(options.per_device))
        if any(run.is_finished for run in plan.runs().values()):
            write_table(plan)
        require(not failed, f"{failed} runs failed")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except InputError as error:
        sys.exit(f"error: {error}")
