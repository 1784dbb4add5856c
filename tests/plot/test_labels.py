"""The wording and wrapping of labels."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyomic.plot.labels import format_effect_axis_label, wrap_label


@given(st.text("abW01 _-./", max_size=160), st.integers(8, 56))
def test_wrap_label_keeps_every_character_in_short_lines(name, line_length):
    wrapped = wrap_label(name, line_length)
    assert "".join(wrapped.split()) == "".join(name.split())
    assert max(map(len, wrapped.split("\n"))) <= 1.5 * line_length


def test_wrap_label_breaks_at_separators_and_cuts_only_absurd_names():
    assert wrap_label("HALLMARK_INTERFERON_GAMMA_RESPONSE", 26) == "HALLMARK_INTERFERON_GAMMA_\nRESPONSE"
    assert wrap_label("X2.hydroxyhexadecanoate", 18) == "X2.\nhydroxyhexadecanoate"
    assert wrap_label("first" + "A" * 5000 + "last").replace("\n", "") == f"first{'A' * 74}…{'A' * 75}last"


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("fold change", "log2 fold change"),
        ("fold change for one level step", "log2 fold change per level"),
        ("log fold change", "log fold change (log base of the input)"),
        ("difference", "Difference (input units)"),
        ("hazard ratio for a doubling", "log2 hazard ratio per doubling"),
        ("cumulative odds ratio for carriers", "log2 cumulative odds ratio, carriers vs non-carriers"),
        ("difference in outcome for one unit", "Difference in outcome per unit"),
        ("ratio of odds ratio", "Difference in log2 odds ratio"),
    ],
)
def test_format_effect_axis_label_gives_unit_and_log_base(unit, expected):
    assert format_effect_axis_label(unit) == expected
