"""Formatting of lists and counts in messages."""

from collections.abc import Iterable


def format_list(values: Iterable[object], max_items: int = 5) -> str:
    """Quote the first `max_items` values, truncated to 60 characters each, and count the rest."""
    quoted = [repr(str(value)[:60]) for value in values]
    suffix = f" and {len(quoted) - max_items:,} more" if len(quoted) > max_items else ""
    return ", ".join(quoted[:max_items]) + suffix


def join_words(words: Iterable[str]) -> str:
    """Join `words` as in "a, b and c"."""
    *leading_words, last_word = list(words) or [""]
    return f"{', '.join(leading_words)} and {last_word}" if leading_words else last_word


def format_count(number: int, noun: str) -> str:
    """Return `number` with `noun` in the singular or the regular plural, as in "1,200 samples"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
