"""A typed cache for intermediate results that several models share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import cast


@dataclass(frozen=True)
class CacheNamespace[Key: Hashable, Value]:
    """A unique name for one kind of cached result, which also declares its key and value types."""

    name: str


class TypedCache:
    """One dict for each `CacheNamespace`. Entries are never evicted, so they live as long as the cache's owner."""

    def __init__(self) -> None:
        self._entries_by_namespace: dict[str, object] = {}

    def get_entries[Key: Hashable, Value](self, namespace: CacheNamespace[Key, Value]) -> dict[Key, Value]:
        """Return the mutable dict of the entries in `namespace`."""
        return cast("dict[Key, Value]", self._entries_by_namespace.setdefault(namespace.name, {}))

    def get_or_compute[Key: Hashable, Value](
        self, namespace: CacheNamespace[Key, Value], key: Key, compute: Callable[[], Value]
    ) -> Value:
        """Return the value of `key` in `namespace`, calling `compute` and storing its result on a cache miss."""
        entries = self.get_entries(namespace)
        if key not in entries:
            entries[key] = compute()
        return entries[key]
