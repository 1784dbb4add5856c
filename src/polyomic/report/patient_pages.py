"""Naming and writing the page of each requested patient."""

import hashlib
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from polyomic.findings.prediction import Patient, Predicted
from polyomic.report.pages import render_template

#: The table that maps each sample ID to its page. The report cannot link to them, since it names no sample.
PAGE_INDEX_FILE = "page_index.csv"
_MAX_STEM_CHARACTERS = 80
#: File names have at most 255 bytes, of which the prefix, digest and extension take 30.
_MAX_STEM_BYTES = 200
_DIGEST_LENGTH = 16
#: More rows of views would not fit on one printed page.
_MAX_VIEW_ROWS = 6


def assign_page_names(sample_ids: Iterable[str]) -> dict[str, str]:
    """Return a file name for each sample ID, distinct even where the file system ignores case and normalisation.

    IDs that would share a name get a digest of the ID after a full stop, which no stem contains.
    """
    stems = {sample_id: _make_stem(sample_id) for sample_id in sample_ids}
    key_counts = Counter(map(_make_collision_key, stems.values()))
    page_names = {}
    for sample_id, stem in stems.items():
        digest = hashlib.sha256(sample_id.encode(errors="surrogatepass")).hexdigest()[:_DIGEST_LENGTH]
        suffix = f".{digest}" if key_counts[_make_collision_key(stem)] > 1 else ""
        page_names[sample_id] = f"patient_{stem}{suffix}.html"
    return page_names


def write_patient_page(predicted: Predicted, sample_id: str, page_name: str, directory: Path) -> None:
    """Write the page of `predicted.patients[sample_id]` into `directory`."""
    # Deferred, since every prediction imports this module.
    from polyomic.report import patient_accuracy
    from polyomic.report.treatment import describe_patient_effect

    patient = predicted.patients[sample_id]
    page = render_template(
        "patient.html",
        figures=(),
        findings=predicted,
        sample_id=sample_id,
        patient=patient,
        treatment_sentences=list(describe_patient_effect(predicted, patient)),
        validation_status=patient_accuracy.describe_validation_status(predicted),
        warnings=[*patient_accuracy.describe_study_verdicts(predicted), *_list_warnings(predicted, patient)],
        accuracy=patient_accuracy.format_accuracy_table(predicted),
        prevalence_sentences=list(patient_accuracy.describe_prevalence(predicted, patient)),
        view_attributions=_pool_smallest_views(patient.view_attributions),
    )
    (directory / page_name).write_text(page, encoding="utf-8")


def _pool_smallest_views(attributions: pd.Series) -> pd.Series:
    """Return `attributions`, which are sorted by magnitude, with those beyond `_MAX_VIEW_ROWS` summed in the last."""
    if len(attributions) <= _MAX_VIEW_ROWS:
        return attributions
    shown, pooled = attributions.iloc[: _MAX_VIEW_ROWS - 1], attributions.iloc[_MAX_VIEW_ROWS - 1 :]
    return pd.concat([shown, pd.Series({f"{len(pooled)} other views": pooled.sum()})])


def _list_warnings(predicted: Predicted, patient: Patient) -> list[str]:
    warnings = []
    if patient.unusual_inputs:
        inputs = ", ".join(patient.unusual_inputs)
        warnings.append(f"The sample is unlike any training sample in {inputs}, so the prediction may be far off.")
    if patient.prediction["in_training"]:
        warnings.append("This is a training sample, so the prediction is biased towards its known outcome.")
    return [*warnings, *(note.text for note in predicted.notes if note.topic in ("scale", "benefit"))]


def _make_stem(sample_id: str) -> str:
    encoding = sys.getfilesystemencoding()
    truncated = sample_id[:_MAX_STEM_CHARACTERS].encode(encoding, "replace")[:_MAX_STEM_BYTES]
    return re.sub(r"[^\w-]", "_", truncated.decode(encoding, "ignore"))


def _make_collision_key(stem: str) -> str:
    """Return a key that is equal for names that NTFS (upper case) or APFS (decomposed, case-folded) equates."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", stem).upper().casefold())
