"""Extracting a zip or tar archive to a scratch directory, and finding the table or directory to read in it."""

import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.io.containers.base import find_name, is_sample_table_name, make_selection_error
from polyomic.io.options import ReadContext
from polyomic.io.readers.directory import list_sample_files
from polyomic.io.views import read_sample_file

#: The documented limits on what is extracted. The size is that of the largest accepted view as text.
MAX_ARCHIVE_BYTES = 20 * 10**9
MAX_ARCHIVE_FILES = 100_000
#: Matches a part of a path: the files of operating systems, a vendor's documents and checksums, and the records
#: around the data of a QIIME 2 artifact.
_AUXILIARY_NAME_PATTERN = re.compile(
    r"\..*|__MACOSX|Thumbs\.db|desktop\.ini|(readme|licen[cs]e).*|.*(checksum|md5sum|sha256sum).*"
    r"|.*\.(pdf|docx?|html?|png|jpe?g|md5|sha256)|provenance|VERSION|metadata\.yaml",
    re.IGNORECASE,
)


class _Entry(NamedTuple):
    """A regular file in an archive."""

    name: str
    n_bytes: int
    extract: Callable[[Path], object]


def extract_archive(path: Path, directory: Path) -> Path:
    """Extract the data files of `path` into `directory`, and return the deepest directory that contains them all."""
    n_bytes = 0
    try:
        for n_files, entry in enumerate(_iter_entries(path), 1):
            is_auxiliary = any(map(_AUXILIARY_NAME_PATTERN.fullmatch, PurePosixPath(entry.name).parts))
            n_bytes += entry.n_bytes
            if n_bytes > MAX_ARCHIVE_BYTES or n_files > MAX_ARCHIVE_FILES:
                raise InputError(
                    f"The archive {path} exceeds the limit of {MAX_ARCHIVE_BYTES / 1e9:g} GB or {MAX_ARCHIVE_FILES:,} "
                    "files. Unpack it, and give the table or directory.",
                    code="limit_exceeded",
                )
            if not is_auxiliary:
                entry.extract(directory)
    except InputError:
        raise
    except Exception as error:  # each decompressor has its own classes, and an encrypted file raises RuntimeError
        raise InputError(
            f"Cannot unpack the archive {path} ({error}). Check the path, copy it again, or unpack it yourself.",
            code="unreadable_file",
        ) from error
    files = _list_files(directory)
    if not files:
        raise InputError(f"The archive {path} holds no table. Give the data file itself.", code="unreadable_file")
    return Path(os.path.commonpath([file.parent for file in files]))


def select_archive_member(path: Path, root: Path, context: ReadContext) -> tuple[Path, ReadContext]:
    """Return the file or directory to read below `root`, and `context` without the option that selected it.

    That is the only file; or what the option `sheet` or the view's name refers to; or `root`, if it has a file for
    each sample. A `sheet` such as "results.xlsx/Plasma" also selects a sheet of the member.
    """
    files = _list_files(root)
    if len(files) == 1:
        return files[0], context
    members = {member.relative_to(root).as_posix(): member for member in sorted(root.rglob("*"))}
    requested_name = context.options.sheet
    if requested_name is not None:
        parent_name, _, inner_sheet = requested_name.rpartition("/")
        if name := _find_member(requested_name, members):
            inner_sheet = None
        elif not (name := _find_member(parent_name, members)) or members[name].is_dir():
            raise make_unknown_name_error(f"In {path} there is no file", requested_name, members, setting="layouts")
        return members[name], replace(context, options=replace(context.options, sheet=inner_sheet))
    if name := _find_member(context.view_name, members):
        return members[name], context
    if context.view_name == "samples":
        sample_tables = [file for file in files if is_sample_table_name(_get_stem(file.name))]
        if len(sample_tables) == 1:
            return sample_tables[0], context
    elif _has_file_per_sample(root, context):
        return root, context
    raise make_selection_error(
        str(path), "files", [file.relative_to(root).as_posix() for file in files], "sheet", context
    )


def _iter_entries(path: Path) -> Iterator[_Entry]:
    """Yield the regular files. Both libraries keep what they extract inside the directory, and to its stated size."""
    if path.suffix.lower() in (".zip", ".qza"):
        with zipfile.ZipFile(path) as zip_file:
            for info in zip_file.infolist():
                if not info.is_dir():
                    yield _Entry(info.filename, info.file_size, partial(zip_file.extract, info))
        return
    with tarfile.open(path) as tar_file:
        for member in tar_file:
            if member.isfile():
                yield _Entry(member.name, member.size, partial(tar_file.extract, member, filter="data"))


def _list_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.is_file())


def _get_stem(name: str) -> str:
    return PurePosixPath(name).name.partition(".")[0]


def _find_member(name: str, members: dict[str, Path]) -> str | None:
    """Return the member with the path `name`, or else the only one that is called so without its extensions."""
    matches = [member for member in members if find_name(name, [_get_stem(member)])] if name else []
    return name if name in members else matches[0] if len(matches) == 1 else None


def _has_file_per_sample(directory: Path, context: ReadContext) -> bool:
    """Return whether the first or the last of the files that a directory's reader would take holds one sample."""
    paths, _ = list_sample_files(directory, ())
    for path in (paths[0], paths[-1]):
        try:
            if len(read_sample_file(path, context).values) == 1:
                return True
        except InputError as error:
            if error.code in ("unsupported", "missing_dependency"):
                raise
    return False
