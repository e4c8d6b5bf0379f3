"""The command line of a benchmark that prints one of several tables."""

import argparse
import logging
import warnings
from collections.abc import Callable
from pathlib import Path


def print_table(parser: argparse.ArgumentParser, *tables: Callable[[argparse.Namespace], None]) -> None:
    """`parser` has the benchmark's own options."""
    by_name = {table.__name__: table for table in tables}
    parser.add_argument("table", choices=by_name)
    parser.add_argument("--root", type=Path, default=Path("data"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    by_name[options.table](options)
