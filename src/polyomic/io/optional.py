"""Importing the optional libraries that read some file formats."""

from collections.abc import Generator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from polyomic.exceptions import InputError


@contextmanager
def require_dependency(module_name: str, extra: str, path: Path) -> Generator[ModuleType]:
    """Import and yield the module that reads `path`.

    If it is not installed, raise an `InputError` that names polyomic's `extra`. Any exception inside the `with` block
    becomes an `InputError` too.
    """
    package_name = module_name.partition(".")[0]
    try:
        import_module(package_name)
        module = import_module(module_name)
    except ImportError as error:
        raise InputError(
            f"Reading {path} needs the package {package_name}. In polyomic's checkout, run: pip install '.[{extra}]'",
            code="missing_dependency",
        ) from error
    try:
        yield module
    except InputError:
        raise
    except Exception as error:  # the libraries share no exception class
        raise InputError(
            f"Cannot read {path} ({error}). Check the path, or copy the file again.", code="unreadable_file"
        ) from error
