"""Package versions and input checksums, which a study records so that a repeat can report what changed."""

import hashlib
import json
import platform
from collections.abc import Collection, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from polyomic.findings.output_directory import compute_file_sha256
from polyomic.io.readers.directory import list_sample_files
from polyomic.notes import Note
from polyomic.study.config import StudyConfig

_RECORDED_PACKAGES = ("polyomic", "numpy", "scipy", "pandas", "scikit-learn", "torch")


def record_provenance(config: StudyConfig) -> StudyConfig:
    """Return `config` with the current package versions and input checksums."""
    versions = {"python": platform.python_version()} | {name: version(name) for name in _RECORDED_PACKAGES}
    return replace(config, versions=versions, checksums=compute_input_checksums(config))


def compute_input_checksums(config: StudyConfig) -> dict[str, str]:
    """Return the SHA-256 of each existing input file or directory, under the keys of `config.get_input_files()`."""
    paths = config.get_input_files()
    return {
        key: _hash_directory(path, paths.values()) if path.is_dir() else compute_file_sha256(path)
        for key, path in paths.items()
        if path.is_file() or path.is_dir()
    }


def describe_changed_inputs(config: StudyConfig, current_checksums: Mapping[str, str]) -> list[Note]:
    """Return a note for each input whose checksum differs from `config.checksums`. Unrecorded inputs are skipped."""
    paths = config.get_input_files()
    notes = []
    for key, digest in current_checksums.items():
        if key in config.checksums and config.checksums[key] != digest:
            path = paths[key].absolute()
            noun = "files" if path.is_dir() else "file"
            notes.append(Note(f"{path.name} differs from the {noun} that the study file recorded.", "changed file"))
    return notes


def _hash_directory(directory: Path, other_inputs: Collection[Path]) -> str:
    """Hash the relative paths and contents of the files that a view is read from, ignoring logs and alignments."""
    sample_files = list_sample_files(directory, other_inputs)[0]
    sample_sheets = [path for path in directory.glob("gdc_sample_sheet*") if path.is_file()]
    digests = {
        path.relative_to(directory).as_posix(): compute_file_sha256(path) for path in (*sample_files, *sample_sheets)
    }
    return hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()
