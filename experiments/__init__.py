"""Configs, the demo and benchmarks. They are not part of the installed package."""

from pathlib import Path

HERE = Path(__file__).parent
