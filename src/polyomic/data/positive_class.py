"""The default positive class of a binary outcome."""

import re
from typing import Any

import numpy as np

from polyomic.data.columns import to_text

#: Tokens that mark a reference group wherever they occur in a label, as in "adjacent normal tissue".
_CONTROL_TOKEN_PATTERN = re.compile(r"controls?|ctrl|healthy|normal|wild|wildtype|placebo|sham|vehicle|mock|scrambled?")
#: Tokens that mark a reference group only if nothing else distinguishes the label: "triple negative" is no control.
_CONTROL_LABEL_PATTERN = re.compile(
    r"ctl|hc|nc|cn|wt|mss|nat|benign|baseline|reference|naive|dmso|pbs|saline|alive|living|stable|favou?rable|"
    r"neg|negative|minus|false|none|absent|free|n|0"
)
_NEGATION_TOKEN_PATTERN = re.compile(r"no|not|without|never|non\w*|un\w+ed")
_NEGATION_PREFIXES = ("un", "non", "in", "im", "ir", "a", "n")
_TOKEN_PATTERN = re.compile(r"[^\W\d_]+|\d+")
_MINUS_SIGN_PATTERN = re.compile(r"^[-−](?=\d)|[-−]$")


def choose_positive_class(y: np.ndarray) -> tuple[Any, str]:
    """Return the positive class of the binary labels `y`, and the reason for the choice.

    The positive class is the one that is not named like a control or a negation. If the names do not decide, it is
    the rarer class, and on a tie the second in sorted order.
    """
    classes, counts = np.unique(y, return_counts=True)
    first, second = classes.tolist()
    first_rank, second_rank = _rank_as_reference(first, second), _rank_as_reference(second, first)
    if first_rank != second_rank:
        positive, reference = (first, second) if first_rank < second_rank else (second, first)
        return positive, f"{to_text(reference)!r} is named like a control or a negation"
    if counts[0] == counts[1]:
        return second, "it is the second of two equally frequent classes"
    return classes.tolist()[counts.argmin()], "it is the rarer class"


def _rank_as_reference(label: object, other_label: object) -> int:
    """Return 2 for a control, 1 for a negation and 0 otherwise, so that "healthy" outranks "unhealthy"."""
    tokens, other_tokens = _tokenise_label(label), _tokenise_label(other_label)
    distinct_tokens = [token for token in tokens if token not in other_tokens]
    negates_other = any(prefix + token in tokens for prefix in _NEGATION_PREFIXES for token in other_tokens)
    if negates_other or any(map(_NEGATION_TOKEN_PATTERN.fullmatch, distinct_tokens)):
        return 1
    if any(map(_CONTROL_TOKEN_PATTERN.fullmatch, distinct_tokens)):
        return 2
    if distinct_tokens:
        is_control = all(map(_CONTROL_LABEL_PATTERN.fullmatch, distinct_tokens))
    else:
        # In "normal" against "not normal", every token of the control also occurs in the other label.
        has_control_token = any(
            _CONTROL_TOKEN_PATTERN.fullmatch(token) or _CONTROL_LABEL_PATTERN.fullmatch(token) for token in tokens
        )
        is_control = has_control_token and any(map(_NEGATION_TOKEN_PATTERN.fullmatch, other_tokens))
    return 2 if is_control else 0


def _tokenise_label(label: object) -> list[str]:
    """Split a label into lower-case words and numbers. The sign in "ER-" or "-1" becomes the token "minus"."""
    return _TOKEN_PATTERN.findall(_MINUS_SIGN_PATTERN.sub(" minus ", to_text(label).casefold()))
