"""Saving and loading model files."""

import logging
from dataclasses import fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from polyomic.exceptions import InputError
from polyomic.parameters import deserialise_estimator, list_external_estimators
from polyomic.predictor.computation import GraphEvaluator
from polyomic.predictor.node import Node, NodeOutput
from polyomic.predictor.persistence.archive import create_archive, open_archive
from polyomic.predictor.persistence.codec import read_records, write_records
from polyomic.predictor.persistence.migrate_v2 import migrate_manifest
from polyomic.predictor.predictor import Predictor
from polyomic.stats.tasks.links import Link

if TYPE_CHECKING:
    from polyomic.models import Model

logger = logging.getLogger("polyomic")

MODEL_FORMAT_NAME = "polyomic"
MODEL_FORMAT_VERSION = 3
#: The fields of `Predictor` that are stored as records, under their own names.
_STORED_FIELDS = ["scores", "link", "outputs", "details", "development"]
_REQUIRED_METADATA_KEYS = {"model", "selector", "parameters", "n_samples", "roles"}
#: Ten times the features that a view may have. It bounds the memory that validating a damaged file can take.
_MAX_NODE_COLUMNS = 20_000_000


class SavedModel(Predictor):
    """A predictor that was loaded from a file.

    Attributes that `Predictor` lacks, such as `project`, are delegated to `estimator_`, which imports scikit-learn.
    """

    @property
    def predictor_(self) -> Predictor:
        """This object, for code that expects a fitted `Model`."""
        return self

    @property
    def about_(self) -> dict[str, Any]:
        """`about`, for code that expects a fitted `Model`."""
        return self.about

    @cached_property
    def estimator_(self) -> Model:
        """The fitted scikit-learn estimator. Parameters that held third-party estimators have their defaults."""
        parameters = {
            name: value for name, value in self.about["parameters"].items() if not list_external_estimators(value)
        }
        return deserialise_estimator(parameters).set_predictor(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and not name.startswith("__sklearn"):
            raise AttributeError(name)
        if name == "classes_":
            classes = None if self.link is None else self.link.get_classes()
            if classes is None:
                raise AttributeError(name)
            return classes
        if name == "estimator_" or list_external_estimators({"estimator": self.about["parameters"]["estimator"]}):
            raise AttributeError(name)
        return getattr(self.estimator_, name)

    def __repr__(self) -> str:
        return f"Saved {self.about['model']} of {self.about['n_samples']:,} samples"


def get_predictor(model: Model | Predictor) -> Predictor:
    """Return the predictor of a fitted `model`, which may be a predictor itself."""
    if isinstance(model, Predictor):
        return model
    if not hasattr(model, "predictor_"):
        raise InputError(
            f"This {type(model).__name__} is not a fitted polyomic model. Call `fit`, or use `polyomic.load`.",
            code="invalid_input",
            setting="model",
        )
    return model.predictor_


def save(model: Model | Predictor, path: str | PathLike) -> None:
    """Write a fitted model to one file without pickle, replacing any existing file.

    A model that needs its training samples to predict is written with them, and a warning is logged.

    Parameters
    ----------
    model : Model or Predictor
    path : path

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.save(polyomic.Linear().fit(cohort), "model.polyomic")
    """
    predictor = get_predictor(model).fuse_row_space_nodes()
    summary = predictor.development
    if summary is not None:
        fingerprints = summary.fingerprints.drop_legacy_entries(predictor.about["n_samples"])
        predictor = replace(predictor, development=replace(summary, fingerprints=fingerprints))
    with create_archive(Path(path)) as archive:
        records = write_records(archive, {name: getattr(predictor, name) for name in _STORED_FIELDS})
        header = {"format": MODEL_FORMAT_NAME, "version": MODEL_FORMAT_VERSION, "about": predictor.about}
        archive.write_json("manifest.json", header | records)
    if predictor.has_training_samples:
        logger.warning(
            "Warning: %s holds values of every training sample. Share it as you would the data.", Path(path).name
        )


def load(path: str | PathLike) -> SavedModel:
    """Open a model file of this or an earlier release. No code from the file is executed.

    Parameters
    ----------
    path : path

    Returns
    -------
    Predictor
        It predicts and explains as the model did. Its `estimator_` is the scikit-learn estimator.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.save(polyomic.Linear().fit(cohort), "model.polyomic")
    >>> polyomic.load("model.polyomic").predict_proba(cohort).shape
    (60, 2)
    """
    with open_archive(Path(path)) as archive:
        manifest = archive.read_json("manifest.json")
        if manifest["format"] != MODEL_FORMAT_NAME:
            raise KeyError(manifest["format"])
        version = manifest["version"]
        if version > MODEL_FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, but this release reads up to {MODEL_FORMAT_VERSION}. "
                "Upgrade polyomic.",
                code="unsupported",
            )
        if version == 1:
            from polyomic.predictor.persistence.migrate_v1 import read_format1_predictor  # it imports every builder

            predictor = read_format1_predictor(archive, manifest)
        else:
            if version == 2:
                manifest = migrate_manifest(manifest)
            predictor = Predictor(**read_records(archive, manifest, _STORED_FIELDS), about=manifest["about"])
        _validate_predictor(predictor)
    return SavedModel(**{field.name: getattr(predictor, field.name) for field in fields(Predictor)})


def _validate_predictor(predictor: Predictor) -> None:
    """Check the metadata and each node, then predict one sample at the training mean. Any fault raises."""
    missing_keys = _REQUIRED_METADATA_KEYS - predictor.about.keys()
    if missing_keys:
        raise KeyError(*missing_keys)
    if not all(name.endswith("_") for name in predictor.details):
        raise ValueError("a key of `details` is not the name of a fitted attribute")
    for node in predictor.find_nodes(Node):
        node.validate_fields()
        if node.n_columns > _MAX_NODE_COLUMNS:
            raise ValueError(f"a node has more than {_MAX_NODE_COLUMNS:,} columns")

    def read_mean_sample(node: Node) -> NodeOutput | None:
        if not node.is_input:
            return None
        return NodeOutput(np.zeros((1, node.n_columns), np.float32), np.ones(1, dtype=bool))

    evaluator = GraphEvaluator(read_mean_sample, 1)
    with np.errstate(all="ignore"):
        if not all(np.isfinite(evaluator(root).values).all() for root in predictor.root_nodes):
            raise ValueError("the prediction at the training mean is not finite")
    if predictor.scores is not None or predictor.link is not None:
        if not (isinstance(predictor.scores, Node) and isinstance(predictor.link, Link)):
            raise ValueError("`scores` or `link` is missing")
        predictor.link.build_prediction_columns(evaluator(predictor.scores).values)
