"""Importing modules without the garbage collector's overhead."""

import gc
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module


def preload_modules(module_names: Sequence[str]) -> None:
    """Import modules, and freeze all live objects, which the garbage collector would otherwise traverse repeatedly.

    Freezing affects the whole process, so call this only in a worker or from the command line.
    """
    gc.collect()
    gc.disable()
    with suppress(Exception):  # the study reports a missing or broken library when it needs it
        for name in module_names:
            import_module(name)
    gc.freeze()
    gc.enable()
