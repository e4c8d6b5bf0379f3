"""Configs, the demo and benchmarks. They are not part of the installed package."""
