"""Converting qPCR cycle thresholds (Ct), of which fewer mean more, to log2 expression."""

import re

import numpy as np

from polyomic.data.detection import UNDETECTED
from polyomic.exceptions import InputError
from polyomic.io.options import ReadContext
from polyomic.io.sheets.numbers import NumberParser
from polyomic.io.sheets.sheet import normalise_name

#: The usual length of a run, which software writes for a well without amplification. The MIQE guidelines (Bustin et
#: al., 2009) regard later cycles as suspect.
_MAX_CYCLES = 40
#: A normalised header. StepOne writes the t in Cyrillic, OpenArray has Crt, and the LightCycler has Cp.
_CYCLES_HEADER_PATTERN = re.compile("(throughhole|mean|avg|raw)?(?P<delta>(delta|δ|d)*)c([tтqp]|rt)(mean|avg|values?)?")
_NOTES = {
    "ct": f"Ct turned into log2 expression as {_MAX_CYCLES} − Ct, with {_MAX_CYCLES} or more as not detected",
    "delta_ct": "ΔCt turned into log2 expression as −ΔCt",
}


def infer_cycle_scale(header: str) -> str | None:
    """Return "ct" or "delta_ct" if `header` names such values, and otherwise None."""
    match = _CYCLES_HEADER_PATTERN.fullmatch(normalise_name(header))
    return match and ("delta_ct" if match["delta"] else "ct")


def resolve_cycle_scale(format_scale: str | None, parser: NumberParser, context: ReadContext) -> str | None:
    """Return "ct", "delta_ct" or None, from the `scale` option or else `format_scale`, once `parser` has read the file.

    A word such as "Undetermined" does not decide the scale, since the next cohort's file may lack it.
    """
    scale = context.options.scale or format_scale
    if scale is None and parser.has_ct_tokens:
        raise InputError(
            t"{parser.source_name} marks values as not detected in the words of qPCR software, such as 'Undetermined'. "
            t"Set {context.format_layout(scale='ct')} if they are Ct values, of which a lower one is more, or "
            t"{context.format_layout(scale='abundance')} if a higher value is more.",
            code="ambiguous_input",
        )
    return scale if scale in _NOTES else None


def convert_to_expression(cycles: np.ndarray, scale: str) -> tuple[np.ndarray, str]:
    """Return `cycles`, on the `scale` "ct" or "delta_ct", as log2 expression, with the note that says so.

    A Ct of 0 or below is a code for no amplification.
    """
    if scale == "ct":
        expression = np.where((cycles <= 0) | (cycles >= _MAX_CYCLES), UNDETECTED, _MAX_CYCLES - cycles)
    else:
        expression = np.where(cycles == UNDETECTED, UNDETECTED, -cycles)
    return expression.astype(np.float32), _NOTES[scale]
