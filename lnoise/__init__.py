"""Train image classifiers on wrong labels and open-set noise.

Every public name of the subpackages is also available here. They load on first use, so `lnoise --help` stays quick.
"""

from importlib import import_module
from typing import Any

_PUBLIC_MODULES = ("errors", "data", "networks", "methods", "callbacks", "trainer", "attacks", "schedulers")


def __getattr__(name: str) -> Any:
    if name == "audit":
        return import_module(f"{__name__}.auditing.run").audit
    if name == "trust":
        return import_module(f"{__name__}.allowed").trust
    if name[0].isupper():
        for module_name in _PUBLIC_MODULES:
            module = import_module(f"{__name__}.{module_name}")
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
