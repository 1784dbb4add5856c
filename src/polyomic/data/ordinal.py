"""The order of an ordinal outcome's levels: matching the setting `order` to labels, and recognising ordered labels."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.data.columns import to_text
from polyomic.data.roles import Roles
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.messages import Setting
from polyomic.notes import Note

#: Two levels have no order to exploit.
_MIN_SUGGESTED_LEVELS = 3
#: Words, in a column's name or before a number, that make numbers a scale. Those of "cluster" or "type" are names.
_SCALE_NAME_PATTERN = re.compile(
    r"stag(e|ing)|grad(e|ing)|severity|score|level|dose|trimester|gleason|braak|nyha|ecog|fibrosis|quartile|tertile"
)
#: The abbreviations of grade, of the TNM categories, of fibrosis and of cervical neoplasia.
_SCALE_PREFIX_PATTERN = re.compile(r"g|y?[cp]?[tn]|f|cin")
_ROMAN_NUMERALS = ("0", "i", "ii", "iii", "iv", "v", "vi")
#: A label without separators, such as "stageiia", "pt1b", "2" or "0.5". The suffix subdivides the number.
_NUMBERED_LABEL_PATTERN = re.compile(
    r"(?P<prefix>[a-z]*?)(?:(?P<arabic>-?\d+(?:\.\d+)?)|(?P<roman>iv|vi?|i{1,3}))(?P<suffix>(?:[a-c]\d?)?\+?)"
)
#: Each scale lists its levels from the lowest, as patterns of synonyms.
_WORD_SCALES = (
    (
        "none|no|absent|normal|healthy|controls?|negative",
        "minimal|very low|very mild|trace",
        "low|mild|weak|early|small",
        "medium|moderate|intermediate|middle|mid",
        "high|severe|strong|late|advanced|large",
        "very high|very severe|critical",
    ),
    ("poor", "fair|intermediate|moderate", "good", "very good", "excellent"),
    ("well", "moderate(ly)?", "poor(ly)?"),
    ("first", "second", "third", "fourth"),
    # The response categories of RECIST.
    ("pd|progressive disease", "sd|stable disease", "pr|partial response", "cr|complete response"),
)


def encode_levels(labels: np.ndarray, levels: Sequence[object] | np.ndarray) -> np.ndarray:
    """Return the index in `levels` of each of `labels`, or -1. Case and spacing count only to tell levels apart."""
    texts = list(map(to_text, levels))
    keys = list(map(_fold_label, texts))
    indices_by_key = {key: index for index, key in enumerate(keys) if keys.count(key) == 1}
    codes, distinct_labels = pd.factorize(labels)
    indices = [
        texts.index(text) if text in texts else indices_by_key.get(_fold_label(text), -1)
        for text in map(to_text, distinct_labels.tolist())
    ]
    return np.array(indices, dtype=int)[codes]


def resolve_levels(y: np.ndarray, order: Sequence[str], column: pd.Series | None = None) -> np.ndarray:
    """Return the levels of `order`, each with its most frequent spelling in the outcome `y`, which comes from `column`.

    Without `order`, the levels are the numbers of `y` in ascending order. A label that `order` lacks raises.
    """
    source = "the outcome" if column is None else column.name
    labels = pd.Series(y).value_counts().sort_index().sort_values(ascending=False, kind="stable").index.to_numpy()
    if not len(order):
        if y.dtype.kind in "biuf":
            return np.unique(y)
        suggestion = suggest_order(y, column)
        raise InputError(
            t"An ordinal outcome needs the order of its levels. List those of {source} ({format_list(sorted(labels))}) "
            t"from the lowest, with {Setting('order', suggestion)}.",
            code="missing_setting",
            setting="order",
        )
    texts = list(map(to_text, order))
    if repeated := sorted(text for text, count in Counter(texts).items() if count > 1):
        raise InputError(
            t"{Setting('order')} repeats {format_list(repeated)}. List each level once.", code="invalid_setting"
        )
    indices = encode_levels(labels, texts)
    if (indices < 0).any():
        listed = [to_text(labels[index]) for index in np.argsort(indices, kind="stable") if indices[index] >= 0]
        exclusion = t", or leave those samples out with {Setting('classes', listed)}" if len(listed) > 1 else t""
        raise InputError(
            t"{Setting('order')} lacks {format_list(sorted(labels[indices < 0].tolist()))}, of {source}. "
            t"List every level{exclusion}.",
            code="invalid_setting",
            setting="order",
        )
    spellings = dict(zip(indices[::-1].tolist(), labels[::-1].tolist(), strict=True))
    levels = [spellings.get(index, text) for index, text in enumerate(texts)]
    if y.dtype.kind in "iuf":  # a level that `y` lacks is still text
        numbers = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce")
        return np.array(levels) if numbers.isna().any() else numbers.to_numpy()
    return np.array(levels)


def apply_order(y: np.ndarray, roles: Roles, column: pd.Series) -> tuple[np.ndarray, Roles, list[Note]]:
    """Return the outcome `y` with one spelling of each level, and `roles` with just those levels as its `order`.

    Without `roles.order`, the order is that of an ordered categorical `column`, or of numbers.
    """
    levels = resolve_levels(y, roles.order or _list_ordered_categories(column), column)
    indices = encode_levels(y, levels)
    observed_indices, codes = np.unique(indices, return_inverse=True)
    notes = []
    if roles.order and len(unseen := np.delete(levels, observed_indices)):
        notes.append(Note(f"No sample has the level {format_list(unseen)}, so no model can predict it.", "order"))
    # Dropping a level that is no number can leave only numbers.
    levels = resolve_levels(y, levels[observed_indices].tolist())
    return levels[codes], replace(roles, order=tuple(map(to_text, levels.tolist()))), notes


def suggest_order(y: np.ndarray, column: pd.Series | None = None, name: str = "") -> list[str] | None:
    """Return the labels of `y` from lowest to highest if they are plainly ordered, and else None.

    `column` is the source of `y` in the sample table, and `name` its header.
    """
    labels = list(map(to_text, np.unique(y).tolist()))
    if len(labels) < _MIN_SUGGESTED_LEVELS:
        return None
    categories = _list_ordered_categories(column)
    ranks = encode_levels(np.array(labels), categories).tolist() if categories else None
    ranks = ranks or _rank_numbered_labels(labels, name) or _rank_word_labels(labels)
    if ranks is None or len(set(ranks)) < len(labels):
        return None
    return [label for _, label in sorted(zip(ranks, labels, strict=True))]


def _fold_label(label: str) -> str:
    return re.sub(r"[\s_]", "", label.casefold())


def _list_ordered_categories(column: pd.Series | None) -> list[str]:
    """Return the categories of an ordered pandas categorical or R factor, and none for any other column."""
    if column is None or not isinstance(column.dtype, pd.CategoricalDtype) or not column.dtype.ordered:
        return []
    return list(map(to_text, column.cat.categories.tolist()))


def _rank_numbered_labels(labels: list[str], name: str) -> list[tuple[float, str]] | None:
    """Return the number and the suffix of each label, such as "Stage IIA", or None unless all are on one scale."""
    matches = [match for label in labels if (match := _NUMBERED_LABEL_PATTERN.fullmatch(_fold_label(label)))]
    if len(matches) < len(labels) or len({match["prefix"] for match in matches}) > 1:
        return None
    prefix = matches[0]["prefix"]
    is_scale = (
        _SCALE_NAME_PATTERN.search(f"{name} {prefix}".casefold())
        or _SCALE_PREFIX_PATTERN.fullmatch(prefix)
        or (not prefix and any(match["roman"] for match in matches))
    )
    if not is_scale:
        return None
    return [(float(match["arabic"] or _ROMAN_NUMERALS.index(match["roman"])), match["suffix"]) for match in matches]


def _rank_word_labels(labels: list[str]) -> list[int] | None:
    """Return each label's index in a scale of words that has all of them, ignoring words that they share."""
    words = [re.findall(r"[^\W_]+", label.casefold()) for label in labels]
    shared_words = set.intersection(*map(set, words))
    phrases = [" ".join(word for word in label_words if word not in shared_words) for label_words in words]
    for scale in _WORD_SCALES:
        ranks = [rank for phrase in phrases for rank, pattern in enumerate(scale) if re.fullmatch(pattern, phrase)]
        if len(ranks) == len(labels):
            return ranks
    return None
