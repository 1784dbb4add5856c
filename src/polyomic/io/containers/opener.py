"""Choosing the reader of an input file by its extension."""

from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from pathlib import Path
from pkgutil import resolve_name
from string.templatelib import Interpolation, Template
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

from polyomic.exceptions import InputError
from polyomic.io.containers.base import Container
from polyomic.io.options import LayoutOptions, ReadContext
from polyomic.io.r.values import R_SUFFIXES, clear_r_file_cache

_ARCHIVE_SUFFIXES = (".zip", ".qza", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")
SCVERSE_SUFFIXES = (".h5ad", ".h5mu")
#: Functions of a path and a `ReadContext`, which are imported on first use. Each returns a `Container`, or None if the
#: file is to be read as a table.
_OPENERS = {
    R_SUFFIXES: "polyomic.io.containers.r_file:open_r_file",
    SCVERSE_SUFFIXES: "polyomic.io.scverse:open_scverse_file",
    (".biom", ".biom.gz"): "polyomic.io.containers.biom:open_biom_file",
}
#: Is called with each file that is selected from an archive, and may refuse it by raising InputError.
ARCHIVE_MEMBER_CHECK: ContextVar[Callable[[Path], None]] = ContextVar("archive_member_check", default=lambda path: None)


class OpenedInput(NamedTuple):
    """An input file, or the member of an archive that stands for it."""

    path: Path
    #: None for a table, a VCF file or a directory.
    container: Container | None
    #: The layout options that remain once the archive's member is selected.
    options: LayoutOptions


class InputOpener:
    """A context manager that opens input files, and owns the scratch directories of their archives."""

    def __init__(self) -> None:
        self._exit_stack = ExitStack()
        self._roots_by_archive: dict[Path, Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _exception_type: object, error: BaseException | None, _traceback: object) -> None:
        clear_r_file_cache()
        self._exit_stack.close()
        if isinstance(error, InputError) and self._roots_by_archive:
            parts = [
                self._replace_scratch_paths(part) if isinstance(part, str) else part for part in error.message.parts
            ]
            message = Template(*map(Interpolation, parts))
            raise InputError(message, code=error.code, setting=error.setting) from error.__cause__

    def open(self, path: Path, context: ReadContext) -> OpenedInput:
        """Open `path`. A file in an archive exists until the `with` block ends."""
        path, context = self.locate_file(path, context)
        opener = next((opener for suffixes, opener in _OPENERS.items() if _has_suffix(path, suffixes)), None)
        return OpenedInput(path, None if opener is None else resolve_name(opener)(path, context), context.options)

    def locate_file(self, path: Path, context: ReadContext) -> tuple[Path, ReadContext]:
        """Return `path`, or the selected member if it is an archive, and the context with the remaining options."""
        if not _has_suffix(path, _ARCHIVE_SUFFIXES):
            return path, context
        from polyomic.io.containers.archive import extract_archive, select_archive_member

        if path not in self._roots_by_archive:
            scratch_directory = Path(self._exit_stack.enter_context(TemporaryDirectory(prefix="polyomic-")))
            # A sample whose file has a generic name is named by its directory, and so by the archive.
            directory = scratch_directory / path.name.partition(".")[0]
            self._roots_by_archive[path] = extract_archive(path, directory)
        member, context = select_archive_member(path, self._roots_by_archive[path], context)
        ARCHIVE_MEMBER_CHECK.get()(member)
        return member, context

    def _replace_scratch_paths(self, text: str) -> str:
        """Refer to an extracted file as ARCHIVE/MEMBER."""
        for path, root in self._roots_by_archive.items():
            text = text.replace(str(root), str(path))
        return text


def _has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes) and not path.is_dir()
