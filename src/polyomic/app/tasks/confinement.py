"""Reading a study's settings in a worker, refusing any that would reach outside the workspace."""

from importlib.util import find_spec
from pathlib import Path

from polyomic.app.settings import ADDRESS_SETTING
from polyomic.app.studies import Study
from polyomic.exceptions import InputError
from polyomic.study.config import StudyConfig
from polyomic.study.study_file import read_study_config

_HDF5_SUFFIXES = (".h5ad", ".h5mu", ".biom")


def read_confined_config(study: Study) -> StudyConfig:
    """Read `study.toml` as the command line does."""
    config = read_study_config(study.settings_path)
    if config.scheduler is not None:
        raise InputError(
            f"The app uses no network. Remove {ADDRESS_SETTING} from {study.settings_path}, or use the command line.",
            code="unsupported",
        )
    for path in config.list_input_paths():
        confine_input_file(study, path)
    return config


def confine_input_file(study: Study, path: Path) -> Path:
    """Return `path`, or raise InputError if it leads outside the workspace or refers to the content of other files."""
    reject_external_hdf5_data(study.workspace.confine_input(path))
    return path


def reject_external_hdf5_data(path: Path) -> None:
    if path.name.lower().endswith(_HDF5_SUFFIXES) and find_spec("h5py") and _has_external_hdf5_data(path):
        raise InputError(
            f"{path} refers to data in other files, which the app does not follow. Save it as one file.",
            code="unsupported",
        )


def _has_external_hdf5_data(path: Path) -> bool:
    import h5py

    def is_external(name: str, link: object) -> bool | None:
        item = file[name] if isinstance(link, h5py.HardLink) else None
        has_external_storage = isinstance(item, h5py.Dataset) and (item.is_virtual or bool(item.external))
        return isinstance(link, h5py.ExternalLink) or has_external_storage or None  # None continues the visit

    if not h5py.is_hdf5(path):
        return False
    try:
        with h5py.File(path) as file:
            return bool(file.visititems_links(is_external))
    except OSError:  # the reader reports a damaged file
        return False
