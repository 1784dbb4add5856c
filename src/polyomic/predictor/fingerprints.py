"""Recognising training samples by a Bloom filter, which holds only rows with too much entropy to guess or collide."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from hashlib import blake2b
from math import ceil
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from polyomic.arrays import round_significant
from polyomic.data.cohort import Cohort
from polyomic.predictor.entropy import SIGNIFICANT_DIGITS, iterate_surprisals

#: These two bound the cost of choosing the keys. More candidates would let a few more samples be entered.
_MAX_CANDIDATE_FEATURES = 200
_MAX_RANKED_SAMPLES = 2500
#: Stored filters depend on this number.
_N_HASHES = 8
#: The filter grows in blocks of this size.
_BLOCK_BYTES = 1 << 15
#: A full filter then has a false-positive rate of 2e-9 for each sample and key.
_BITS_PER_ENTRY = 96
#: No sample is added that would fill more of the filter. The false-positive rate is this to the 8th power: 4e-8.
_MAX_FILL_FRACTION = 0.12
#: Finding any one entry takes 2 ** 64 guesses: over 50 years at a GPU's 1e10 hashes a second.
_SECURITY_BITS = 64
#: The false matches of release 0.2's filters on the benchmark cohorts were among calls or runs of equal values.
_MIN_LEGACY_DISTINCT_VALUES = 7
#: A heuristic. A key that enters this fraction of the samples is added if it is under half as long as the full key.
_SHORT_KEY_COVERAGE = 0.9

#: By view, the features whose values are hashed together.
Key = dict[str, pd.Index]


class _Candidates(NamedTuple):
    """Features that a key may use, in order of preference."""

    views: np.ndarray
    names: np.ndarray
    #: As `_extract_key_values` returns them.
    values: np.ndarray


class _KeyEntries(NamedTuple):
    """The samples' values in one key."""

    key: Key
    #: As `_extract_key_values` returns them.
    values: np.ndarray
    has_enough_entropy: np.ndarray


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """A Bloom filter of the training samples' rounded values."""

    #: Each names some features, by view. A sample is recognised if its values in any one key were entered.
    keys: tuple[dict[str, pd.Index], ...]
    #: The bit array, packed as int32.
    bits: np.ndarray
    #: How many samples were not entered, since their values could be guessed.
    n_skipped_samples: int = 0
    #: Whether release 0.2 built the filter, which entered samples however easy their values were to guess.
    is_legacy: bool = False

    @classmethod
    def from_cohort(cls, cohort: Cohort, features: Mapping[str, pd.Index]) -> Self:
        """Build keys from the model's `features` in each view and across views, and from others if those are few."""
        used = {view: _read_candidates(cohort, view, names) for view, names in features.items() if len(names)}
        entries: list[_KeyEntries] = []
        is_covered = np.zeros(len(cohort), dtype=bool)
        for view, candidates in used.items():
            all_names = cohort.views[view].features
            unused = _read_candidates(cohort, view, all_names[~all_names.isin(features[view])].sort_values())
            n_used = len(candidates.names)
            view_entries, is_entered = _select_keys(_concatenate_candidates([candidates, unused]), n_used)
            entries += view_entries
            is_covered |= is_entered
        if len(used) > 1 and not is_covered.all():
            candidates = _concatenate_candidates(used.values())
            entries += _select_keys(candidates, len(candidates.names))[0]
        n_blocks = len(cohort) * len(entries) * _BITS_PER_ENTRY // (8 * _BLOCK_BYTES) + 1
        empty = cls(tuple(entry.key for entry in entries), np.zeros(n_blocks * _BLOCK_BYTES // 4, np.int32))
        return empty._enter_samples(entries, len(cohort))

    def drop_legacy_entries(self, n_samples: int) -> Self:
        """Return a filter that is safe to save. A Bloom filter cannot lose single keys, so a legacy one is emptied."""
        return type(self)((), np.zeros(1, np.int32), n_samples) if self.is_legacy else self

    def add_samples(self, cohort: Cohort) -> Self:
        """Return a copy that also holds the samples of `cohort` with enough entropy, as far as capacity allows."""

        def read_entries(key: Key) -> _KeyEntries:
            values = _extract_key_values(cohort, key)
            return _KeyEntries(key, values, np.isfinite(_compute_required_lengths(values)[1]))

        return self._enter_samples(map(read_entries, self.keys), len(cohort))

    def match_samples(self, cohort: Cohort) -> np.ndarray:
        """Return a mask of the samples of `cohort` that are in the filter."""
        bits = np.unpackbits(self.bits.view(np.uint8))
        is_match = np.zeros(len(cohort), dtype=bool)
        for key_index, key in enumerate(self.keys):
            key_values = _extract_key_values(cohort, key)
            is_match |= bits[self._hash_rows(key_index, key_values)].all(axis=1) & self._is_comparable(key_values)
        return is_match

    def find_checkable_samples(self, cohort: Cohort) -> np.ndarray:
        """Return a mask of the samples that have the features of some key, so that a match would be found."""
        is_checkable = np.zeros(len(cohort), dtype=bool)
        for key in self.keys:
            if all(
                view in cohort.views and cohort.views[view].has_features(names).all() for view, names in key.items()
            ):
                is_checkable |= self._is_comparable(_extract_key_values(cohort, key))
        return is_checkable

    def _enter_samples(self, entries: Iterable[_KeyEntries], n_samples: int) -> Self:
        """Return a copy that also holds `entries`, one for each of `keys`, as far as capacity allows."""
        bits = np.unpackbits(self.bits.view(np.uint8))
        is_skipped = np.ones(n_samples, dtype=bool)
        for key_index, (_, key_values, has_enough_entropy) in enumerate(entries):
            capacity = max(0, int(_MAX_FILL_FRACTION * len(bits) - np.count_nonzero(bits)) // _N_HASHES)
            entered = np.flatnonzero(has_enough_entropy)[:capacity]
            bits[self._hash_rows(key_index, key_values[entered])] = 1
            is_skipped[entered] = False
        return replace(
            self,
            bits=np.packbits(bits).view(np.int32),
            n_skipped_samples=self.n_skipped_samples + int(is_skipped.sum()),
        )

    def _is_comparable(self, key_values: np.ndarray) -> np.ndarray:
        """Return a mask of the rows for which a match is no coincidence."""
        if not self.is_legacy:
            return np.isfinite(key_values).any(axis=1)
        return (
            _count_distinct_values(np.where(np.isfinite(key_values), key_values, np.nan).T)
            >= _MIN_LEGACY_DISTINCT_VALUES
        )

    def _hash_rows(self, key_index: int, key_values: np.ndarray) -> np.ndarray:
        """Return the indices of each row's bits, with shape (n_rows, _N_HASHES)."""
        digests = (
            blake2b(row.tobytes(), digest_size=4 * _N_HASHES, salt=b"%d" % key_index).digest() for row in key_values
        )
        return np.frombuffer(b"".join(digests), "<u4").reshape(-1, _N_HASHES) % (32 * len(self.bits))


def _extract_key_values(cohort: Cohort, key: Mapping[str, pd.Index]) -> np.ndarray:
    """Return the rounded values of `key`, of shape (n_samples, n_features), with infinity for a missing value."""

    def read_column_block(view: str, names: pd.Index) -> np.ndarray:
        if view not in cohort.views:
            return np.full((len(cohort), len(names)), np.inf, "<f4")
        return _round_values(cohort.views[view].select_observed(names))

    return np.hstack([read_column_block(view, names) for view, names in key.items()])


def _round_values(values: np.ndarray) -> np.ndarray:
    """Return `values` as they are hashed: rounded, and with infinity for a missing value."""
    return np.fmin(round_significant(values, SIGNIFICANT_DIGITS), np.inf).astype("<f4")


def _compute_required_lengths(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the informative columns of `values`, and how many of them each sample needs to be too hard to guess.

    That number is infinite if all are too few.
    """
    # A guess may hit any of the entries.
    required_bits = _SECURITY_BITS + np.log2(len(values))
    is_unmeasured = ~np.isfinite(values).any(axis=1)
    total_bits = np.zeros(len(values))
    required_lengths = np.ones(len(values))
    columns: list[int] = []
    for block_columns, bits in iterate_surprisals(values):
        cumulative_bits = total_bits + bits.cumsum(axis=0)
        required_lengths += (cumulative_bits < required_bits).sum(axis=0)
        total_bits = cumulative_bits[-1]
        columns += block_columns.tolist()
        if (is_unmeasured | (total_bits >= required_bits)).all():
            break
    return np.array(columns, dtype=int), np.where(total_bits >= required_bits, required_lengths, np.inf)


def _select_keys(candidates: _Candidates, n_preferred: int) -> tuple[list[_KeyEntries], np.ndarray]:
    """Return the shortest prefixes that enter most samples and all that can be, of the first `n_preferred` and of all.

    A short key is likelier to be complete in another cohort's tables. Also return a mask of the samples that the
    preferred `candidates` enter.
    """
    columns, required_lengths = _compute_required_lengths(candidates.values)
    n_preferred_columns = np.count_nonzero(columns < n_preferred)
    lengths: set[int] = set()
    for max_length in (n_preferred_columns, len(columns)):
        ascending = np.sort(required_lengths[required_lengths <= max_length]).astype(int).tolist()
        if ascending:
            short_length, full_length = ascending[ceil(_SHORT_KEY_COVERAGE * len(ascending)) - 1], ascending[-1]
            lengths |= {short_length, full_length} if 2 * short_length < full_length else {full_length}
    entries = []
    for length in sorted(lengths):
        views, names, values = (array.take(columns[:length], axis=-1) for array in candidates)
        key = {view: pd.Index(names[views == view], dtype=object) for view in dict.fromkeys(views)}
        entries.append(_KeyEntries(key, values, required_lengths <= length))
    return entries, required_lengths <= n_preferred_columns


def _count_distinct_values(values: np.ndarray) -> np.ndarray:
    """Count each column's distinct values, without NaN. A column of NaN alone counts as constant."""
    return (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0) + 1


def _read_candidates(cohort: Cohort, view: str, names: pd.Index) -> _Candidates:
    """Return evenly spaced features of `names`, those with most distinct values first."""
    names = names[:: len(names) // _MAX_CANDIDATE_FEATURES + 1]
    values = cohort.views[view].select_observed(names)
    order = np.argsort(-_count_distinct_values(values[:: len(cohort) // _MAX_RANKED_SAMPLES + 1]), kind="stable")
    views = np.full(len(names), view, dtype=object)
    return _Candidates(views, names.to_numpy(object)[order], _round_values(values).take(order, axis=1))


def _concatenate_candidates(parts: Iterable[_Candidates]) -> _Candidates:
    return _Candidates(*map(np.hstack, zip(*parts, strict=True)))
