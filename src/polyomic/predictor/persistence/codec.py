"""Serialisation of nodes and other values to the JSON records of docs/format.md, and back."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from polyomic.exceptions import InputError
from polyomic.parameters import build_field_validators
from polyomic.predictor.node import Node, sort_topologically
from polyomic.predictor.persistence.archive import Archive
from polyomic.predictor.persistence.record_types import COMPONENT_TYPES, NODE_TYPES, RecordType
from polyomic.stats.tasks.links import CategoricalLink

_NODE_TYPES_BY_NAME = {record_type.name: record_type for record_type in NODE_TYPES}
_COMPONENT_TYPES_BY_NAME = {record_type.name: record_type for record_type in COMPONENT_TYPES}
_TYPES_BY_CLASS = {record_type.dataclass_type: record_type for record_type in (*NODE_TYPES, *COMPONENT_TYPES)}
#: By `dtype.kind`. R cannot read 64-bit integers.
_STORED_DTYPES = {"i": np.int32, "u": np.int32}


class NotSerialisableError(InputError):
    """The model holds an object that has no record type, such as a third-party estimator."""


def is_serialisable(nodes: list[Node]) -> bool:
    """Return whether all `nodes` are of classes that a model file can hold."""
    node_classes = tuple(record_type.dataclass_type for record_type in NODE_TYPES)
    return all(isinstance(node, node_classes) for node in nodes)


def write_records(archive: Archive, content: dict[str, Any]) -> dict[str, Any]:
    """Write the arrays in `content` to `archive`, and return a manifest of its values and their "nodes"."""
    encoder = _RecordEncoder(archive)
    encoded = {name: encoder.encode(value) for name, value in content.items()}
    return encoded | {"nodes": encoder.node_records}


def read_records(archive: Archive, manifest: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Decode the values of `manifest` that `names` lists, reading their arrays from `archive`."""
    decoder = _RecordDecoder(archive)
    for record in manifest["nodes"]:
        decoder.add_node(record)
    return {name: decoder.decode(manifest[name]) for name in names}


class _RecordEncoder:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.node_records: list[dict[str, Any]] = []
        self._node_indices: dict[Node, int] = {}
        #: Records by `id(array)`. The array is referenced too, so that its ID cannot be reused.
        self._arrays: dict[int, tuple[np.ndarray, dict[str, Any]]] = {}

    def encode(self, value: Any) -> Any:
        """Return `value` in JSON's types. Each array and node is stored once, and referred to."""
        match value:
            case np.generic():
                return value.item()
            case None | bool() | int() | float() | str():
                return value
            case list() | tuple():
                return list(map(self.encode, value))
            case dict():
                return {"kind": "map", "items": {key: self.encode(item) for key, item in value.items()}}
            case np.ndarray() if value.dtype.kind in "biuf":
                return self._encode_array(value)
            case pd.Index():
                return {"kind": "names", "values": value.tolist(), "titles": list(value.names)}
            case pd.DataFrame():
                parts = {"values": value.to_numpy(), "rows": value.index, "columns": value.columns}
                return {"kind": "table"} | {name: self.encode(part) for name, part in parts.items()}
            case CategoricalLink():
                # The class labels may be strings, so they are stored as a list, not as an array.
                return self._encode_record(replace(value, classes=value.classes.tolist()))
            case Node():
                return {"kind": "node", "number": self._register_node(value)}
        return self._encode_record(value)

    def _encode_record(self, value: Any) -> dict[str, Any]:
        record_type = _TYPES_BY_CLASS.get(type(value))
        if record_type is None:
            raise NotSerialisableError(
                "An estimator of your own cannot be saved without pickle. Use pickle or joblib.", code="unsupported"
            )
        values = {key: self.encode(getattr(value, field)) for key, field in record_type.fields_by_key.items()}
        return {"kind": record_type.name} | values

    def _register_node(self, root: Node) -> int:
        """Append the records of `root` and its dependencies to `node_records`, and return the index of `root`."""
        for node in sort_topologically(root):
            if node not in self._node_indices:
                source_indices = [self._node_indices[source] for source in node.sources]
                self.node_records.append(self._encode_record(node) | {"sources": source_indices})
                self._node_indices[node] = len(self._node_indices)
        return self._node_indices[root]

    def _encode_array(self, array: np.ndarray) -> dict[str, Any]:
        if id(array) not in self._arrays:
            stored = np.ascontiguousarray(array, _STORED_DTYPES.get(array.dtype.kind))
            name = f"{len(self._arrays)}.npy"
            self.archive.write_array(name, stored)
            record = {"kind": "array", "file": name, "type": stored.dtype.name, "shape": stored.shape}
            self._arrays[id(array)] = array, record
        return self._arrays[id(array)][1]


class _RecordDecoder:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        #: A dict, not a list, so that a negative index in a damaged file raises.
        self.nodes: dict[int, Node] = {}
        self._arrays: dict[str, np.ndarray] = {}

    def add_node(self, record: dict[str, Any]) -> None:
        """Decode the next node's `record`. Its sources must have been added, so the graph can have no cycle."""
        sources = tuple(self.nodes[index] for index in record["sources"])
        values = self._decode_fields(record) | {"sources": sources}
        self.nodes[len(self.nodes)] = _build_validated_record(_NODE_TYPES_BY_NAME[record["kind"]], values)

    def decode(self, value: Any) -> Any:
        """Invert `_RecordEncoder.encode`."""
        if isinstance(value, list):
            return list(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        match value["kind"]:
            case "map":
                return {key: self.decode(item) for key, item in value["items"].items()}
            case "array":
                if value["file"] not in self._arrays:
                    self._arrays[value["file"]] = self.archive.read_array(value["file"])
                return self._arrays[value["file"]]
            case "names":
                return _decode_index(value["values"], value["titles"])
            case "table":
                return pd.DataFrame(*(self.decode(value[part]) for part in ("values", "rows", "columns")))
            case "classes" | "levels":
                values = self._decode_fields(value) | {"classes": np.array(value["classes"])}
                return _build_validated_record(_COMPONENT_TYPES_BY_NAME[value["kind"]], values)
            case "node":
                return self.nodes[value["number"]]
        return _build_validated_record(_COMPONENT_TYPES_BY_NAME[value["kind"]], self._decode_fields(value))

    def _decode_fields(self, record: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(value) for name, value in record.items() if name != "kind"}


def _build_validated_record(record_type: RecordType, values: dict[str, Any]) -> Any:
    """Return the record's dataclass from `values` by stored key, after validating each against its field's type."""
    validators = build_field_validators(record_type.dataclass_type)
    fields_by_key = dict(record_type.fields_by_key)
    if issubclass(record_type.dataclass_type, Node):
        fields_by_key["sources"] = "sources"
    if values.keys() != fields_by_key.keys():
        raise ValueError(
            f"{record_type.name} has missing or unknown keys: {sorted(values.keys() ^ fields_by_key.keys())}"
        )
    return record_type.dataclass_type(**{field: validators[field](values[key]) for key, field in fields_by_key.items()})


def _decode_index(values: list[Any], level_names: list[str | None]) -> pd.Index:
    if len(level_names) > 1:
        return pd.MultiIndex.from_tuples(list(map(tuple, values)), names=level_names)
    is_text = all(isinstance(value, str) for value in values)
    return pd.Index(values, dtype=object if is_text else None, name=level_names[0])
