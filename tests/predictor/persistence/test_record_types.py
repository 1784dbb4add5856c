"""The table that maps the stored keys of a model file to dataclass fields."""

from dataclasses import fields

import pytest

from polyomic.predictor.persistence.record_types import COMPONENT_TYPES, NODE_TYPES

RECORD_TYPES = (*NODE_TYPES, *COMPONENT_TYPES)


@pytest.mark.parametrize("record_type", RECORD_TYPES, ids=lambda record_type: record_type.name)
def test_record_type_maps_each_dataclass_field_exactly_once(record_type):
    expected = [field.name for field in fields(record_type.dataclass_type)]
    if record_type in NODE_TYPES:
        expected.remove("sources")

    assert sorted(record_type.fields_by_key.values()) == sorted(expected)
    assert not {"kind", "sources"} & record_type.fields_by_key.keys()


def test_record_types_have_unique_names_and_classes():
    assert len({record_type.name for record_type in RECORD_TYPES}) == len(RECORD_TYPES)
    assert len({record_type.dataclass_type for record_type in RECORD_TYPES}) == len(RECORD_TYPES)
