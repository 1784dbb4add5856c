"""Stripping paths, file extensions and common affixes from sample names."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile

from polyomic.io.options import ReadContext

#: The path of an alignment or a mass spectrometry run. The group is the sample name.
_RUN_FILE_PATTERN = re.compile(
    r"(?:.*[/\\])?(.+?)(?:[._]?Aligned[\w.]*|\.sorted)?\.(?:bam|sam|raw|d|mzml|mzxml|wiff|dia|htrms)", re.IGNORECASE
)
_SEPARATOR_PATTERN = re.compile(r"[\W_]")
#: The transform is chosen on the first names, to bound the time that the search takes.
_MAX_INSPECTED_NAMES = 300


def normalise_sample_names(names: Sequence[str], context: ReadContext, *, strip_run_paths: bool = True) -> list[str]:
    """Shorten `names` by the transform that matches the most IDs in the sample table.

    If no transform matches and `strip_run_paths` is true, paths of run files are reduced to their stems. The names are
    unchanged if any of them matches already, or if shortening would merge distinct names.
    """
    inspected_names = names[:_MAX_INSPECTED_NAMES]
    if context.count_known_samples(inspected_names):
        return list(names)

    def count_matches(transform: Callable[[str], str]) -> int:
        return context.count_known_samples(map(transform, inspected_names))

    best_transform = max(_list_transforms(inspected_names), key=count_matches)
    has_run_paths = strip_run_paths and all(map(_RUN_FILE_PATTERN.fullmatch, inspected_names))
    if not (has_run_paths or count_matches(best_transform)):
        return list(names)
    short_names = list(map(best_transform, names))
    return short_names if len(set(short_names)) == len(set(names)) else list(names)


def find_common_suffix(names: Sequence[str]) -> str:
    """Return the longest suffix that all `names` have."""
    return _find_common_prefix([name[::-1] for name in names])[::-1]


def _find_common_prefix(names: Sequence[str]) -> str:
    characters = takewhile(lambda column: len(set(column)) == 1, zip(*names, strict=False))
    return "".join(column[0] for column in characters)


def _list_transforms(names: Sequence[str]) -> list[Callable[[str], str]]:
    """List the candidate transforms in order of preference. Common affixes are cut only at a separator."""
    prefix = _find_common_prefix(names)
    suffix = find_common_suffix(names)
    return [
        _get_run_stem,
        _get_file_name,
        *(partial(_strip_affixes, "", suffix[match.start() :]) for match in _SEPARATOR_PATTERN.finditer(suffix)),
        *(partial(_strip_affixes, prefix[: match.end()], "") for match in _SEPARATOR_PATTERN.finditer(prefix)),
    ]


def _get_run_stem(name: str) -> str:
    match = _RUN_FILE_PATTERN.fullmatch(name)
    return match[1] if match else name


def _get_file_name(name: str) -> str:
    return re.split(r"[/\\]", name)[-1]


def _strip_affixes(prefix: str, suffix: str, name: str) -> str:
    stem = name.removeprefix(prefix).removesuffix(suffix)
    # `Tumour_7` is not reduced to 7, which any column of row numbers would match.
    return name if prefix and stem.isdecimal() else stem
