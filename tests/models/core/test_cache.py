"""The typed cache of intermediate results."""

from unittest.mock import Mock

from polyomic.models.core.cache import CacheNamespace, TypedCache


def test_get_or_compute_computes_once_even_if_result_is_none():
    cache = TypedCache()
    compute = Mock(return_value=None)
    for _ in range(2):
        assert cache.get_or_compute(CacheNamespace("results"), "key", compute) is None
    compute.assert_called_once()


def test_get_or_compute_separates_namespaces_and_keys():
    cache = TypedCache()
    first, second = CacheNamespace("first"), CacheNamespace("second")
    assert cache.get_or_compute(first, "a", lambda: 1) == 1
    assert cache.get_or_compute(first, "b", lambda: 2) == 2
    assert cache.get_or_compute(second, "a", lambda: 3) == 3
    assert cache.get_entries(first) == {"a": 1, "b": 2}
