"""Recognisers for the programs that quantify proteins by mass spectrometry."""

import re
from dataclasses import replace

from polyomic.data.feature_names import qualify_name
from polyomic.io.formats.base import (
    GENE_COLUMNS,
    build_measure_layout,
    build_sample_columns_layout,
    infer_needs_size_factors,
    require_columns,
)
from polyomic.io.layout import Layout, LongLayout, RowFlag, WideLayout
from polyomic.io.options import ReadContext
from polyomic.io.sheets.sheet import Header, Sheet, TableBody

#: The columns in which "+" marks a row to drop.
_MAXQUANT_FLAG_PATTERN = "reverse|decoy|(potential)?contaminant|onlyidentifiedbysite"
_DIANN_ANNOTATION_PATTERN = (
    "protein(group|ids|names)|genes|firstproteindescription|n(proteotypic)?sequences|proteotypic"
    "|(stripped|modified)sequence|precursor(charge|id)"
)
#: Captures the sample name, while excluding the columns of totals and of other intensity measures.
_FRAGPIPE_SAMPLE_PATTERN = "((?!Combined |Summarized ).+)(?<! Unique)(?<! Total)(?<! Razor)(?<! MaxLFQ)"
_FRAGPIPE_MEASURES = ("MaxLFQ Intensity", "MaxLFQ Razor Intensity", "Intensity", "Razor Intensity")
_SPECTRONAUT_PROTEIN_COLUMNS = ("PG.ProteinGroups", "PG.ProteinAccessions")
_DECOY_OR_CONTAMINANT_PATTERN = "(rev|contam|con)_.*"
#: The q-values at which DIA-NN filters its own matrices, as its manual gives them under "Output".
_MAX_Q_VALUE = 0.01
_MAX_RUN_PROTEIN_Q_VALUE = 0.05
#: Proteome Discoverer's file ID, TMT channel, and sample type with any study factors, as in `F1: 126, Sample, Tumour`.
_DISCOVERER_SAMPLE_PATTERN = re.compile(r"(?<![a-zA-Z])(F\d+)[\W_]*(1[123]\d[NC]?D?(?![^\W_]))?.*")


@require_columns("Majority protein IDs|Protein IDs")
def recognise_maxquant(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise MaxQuant's `proteinGroups.txt`, also as exported by Perseus or R."""
    index_column = header.require_column("Majority protein IDs", "Protein IDs", override=context.options.feature)
    drop_patterns: dict[int | None, str] = dict.fromkeys(header.match_columns(_MAXQUANT_FLAG_PATTERN), r"\+")
    drop_patterns[index_column] = "REV__.*"
    return build_measure_layout(
        "MaxQuant",
        header,
        context,
        "LFQ intensity (.+)",
        r"Reporter intensity corrected (\d+ .+)",
        "Reporter intensity corrected (.+)",
        "Intensity (.+)",
        raw_measure_pattern="intensity|ibaq",
        plex_pattern=r"reporter\D+\d+[ ._](.+)",
        index_column=index_column,
        gene_column=header.find_column(*GENE_COLUMNS),
        drop_patterns=drop_patterns,
        assay_type="intensity",
    )


@require_columns("Protein", "Protein ID", "Entry Name")
def recognise_fragpipe(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise FragPipe's combined table of proteins, peptides or ions."""
    charge_column = header.find_column("Charge")
    layout = build_measure_layout(
        "FragPipe",
        header,
        context,
        *(f"{_FRAGPIPE_SAMPLE_PATTERN} {measure}" for measure in _FRAGPIPE_MEASURES),
        index_column=header.require_column(
            "Modified Sequence", "Peptide Sequence", "Protein", override=context.options.feature
        ),
        qualifier_column=charge_column,
        gene_column=header.find_column(*GENE_COLUMNS),
        drop_patterns={header.find_column("Protein"): _DECOY_OR_CONTAMINANT_PATTERN},
        assay_type="intensity",
    )
    return _qualify_all_names(layout)


@require_columns("Accession|Annotated Sequence")
def recognise_proteome_discoverer(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise Proteome Discoverer's proteins or peptide groups, with or without its R-friendly headers."""
    if not header.match_columns(r"abundances?(normalized|scaled)?f\d+.*"):
        return None
    is_peptide_table = header.find_column("Accession") is None
    layout = build_measure_layout(
        "Proteome Discoverer",
        header,
        context,
        *(
            rf"{measure}[\W_]+(F\d+.*)"
            for measure in ("Abundances?", r"Abundances[\W_]+Normalized", r"Abundances[\W_]+Scaled")
        ),
        raw_measure_pattern=r"^abundances?[\W_]+…",
        index_column=header.require_column("Accession", "Annotated Sequence", override=context.options.feature),
        qualifier_column=header.find_column("Modifications") if is_peptide_table else None,
        gene_column=header.find_column(*GENE_COLUMNS),
        flags=[
            RowFlag("the mark Contaminant", header.find_column("Contaminant"), "true"),
            RowFlag("another master protein", header.find_column("Master"), ".*(candidate|rejected)|none"),
            *(
                RowFlag("less than high confidence", column, "low|medium")
                for column in header.match_columns("proteinfdrconfidence(combined)?")
            ),
        ],
        assay_type="intensity",
    )
    return layout and _qualify_all_names(_name_discoverer_samples(layout, context))


def _name_discoverer_samples(layout: WideLayout, context: ReadContext) -> WideLayout:
    """Name the samples by file and channel, as in "F1 126", or by the part of the header that the sample table has."""
    headers = [layout.body.header.names[column] for column in layout.value_columns]
    matches = [match for name in headers if (match := _DISCOVERER_SAMPLE_PATTERN.search(name))]
    if len(matches) < len(headers):
        return layout
    files = [match[1] for match in matches]
    channels = [match[2] or "" for match in matches]
    candidates = [
        [f"{file} {channel}".strip() for file, channel in zip(files, channels, strict=True)],
        [match[0] for match in matches],
        headers,
        channels,
        [re.split(r"[:,]| (?:Sample|Control) ", name)[-1].strip() for name in headers],
    ]
    distinct_candidates = [names for names in candidates if len(set(names)) == len(names)]
    return replace(
        layout,
        value_names=max(distinct_candidates, key=context.count_known_samples, default=headers),
        column_metadata={"plex": files} if all(channels) else {},
    )


def _qualify_all_names(layout: WideLayout | None) -> WideLayout | None:
    """Append the qualifier to every feature's name, since a peptide of another charge or modification is another."""
    if layout is None or layout.qualifier_column is None:
        return layout
    return replace(layout, format_feature_name=qualify_name, name_columns=[layout.qualifier_column])


@require_columns("Index", "NumberPSM", "ReferenceIntensity")
def recognise_fragpipe_tmt(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise FragPipe's TMT report."""
    return build_sample_columns_layout(
        "FragPipe's TMT report",
        header,
        context,
        index_column=header.require_column("Index", override=context.options.feature),
        first_sample_column=header.require_column("ReferenceIntensity") + 1,
        gene_column=header.find_column("Gene"),
    )


@require_columns("Run", "Protein.Group", "PG.MaxLFQ|PG.Normalised|PG.Quantity")
def recognise_diann_report(sheet: Sheet, header: Header, context: ReadContext) -> Layout:
    """Recognise DIA-NN's main report, which has a row for each run and precursor."""
    value_column = header.require_column("PG.MaxLFQ", "PG.Normalised", "PG.Quantity", override=context.options.value)
    limits = {"Global.PG.Q.Value": _MAX_Q_VALUE, "Q.Value": _MAX_Q_VALUE, "PG.Q.Value": _MAX_RUN_PROTEIN_Q_VALUE}
    return LongLayout(
        format_name="DIA-NN's report",
        body=TableBody(header),
        sample_column=header.require_column("Run", override=context.options.sample),
        feature_column=header.require_column("Protein.Group", override=context.options.feature),
        value_column=value_column,
        gene_column=header.find_column("Genes"),
        drop_patterns={header.find_column("Decoy"): "1"},
        flags=[
            RowFlag(f"a {name} above {limit:.0%}", header.find_column(name), limit) for name, limit in limits.items()
        ],
        needs_size_factors=infer_needs_size_factors(header.names[value_column], "quantity"),
        assay_type="intensity",
    )


@require_columns("Protein.Group", "Protein.Names", "Genes")
def recognise_diann_matrix(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise DIA-NN's matrix of protein groups or precursors."""
    if header.find_column("Run") is not None:  # a long report
        return None
    return build_sample_columns_layout(
        "DIA-NN's matrix",
        header,
        context,
        index_column=header.require_column("Precursor.Id", "Protein.Group", override=context.options.feature),
        first_sample_column=max(header.match_columns(_DIANN_ANNOTATION_PATTERN)) + 1,
        gene_column=header.find_column("Genes"),
        assay_type="intensity",
    )


@require_columns("R.FileName|R.Label", "|".join(_SPECTRONAUT_PROTEIN_COLUMNS), "PG.Quantity|PG.MS2Quantity")
def recognise_spectronaut_report(sheet: Sheet, header: Header, context: ReadContext) -> Layout:
    """Recognise Spectronaut's long report."""
    return LongLayout(
        format_name="Spectronaut's report",
        body=TableBody(header),
        sample_column=header.require_column("R.FileName", "R.Label", override=context.options.sample),
        feature_column=header.require_column(*_SPECTRONAUT_PROTEIN_COLUMNS, override=context.options.feature),
        value_column=header.require_column("PG.Quantity", "PG.MS2Quantity", override=context.options.value),
        gene_column=header.find_column("PG.Genes"),
        drop_patterns={header.find_column("EG.IsDecoy"): "true"},
        flags=[RowFlag(f"a PG.Qvalue above {_MAX_Q_VALUE:.0%}", header.find_column("PG.Qvalue"), _MAX_Q_VALUE)],
        assay_type="intensity",
    )


@require_columns("|".join(_SPECTRONAUT_PROTEIN_COLUMNS))
def recognise_spectronaut_pivot(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise Spectronaut's pivot report, with columns such as `[1] run.raw.PG.Quantity`."""
    return build_measure_layout(
        "Spectronaut",
        header,
        context,
        r"(?:\[\d+\] )?(.+) PG Quantity",
        index_column=header.require_column(*_SPECTRONAUT_PROTEIN_COLUMNS, override=context.options.feature),
        gene_column=header.find_column("PG.Genes"),
        assay_type="intensity",
    )


LONG_REPORT_RECOGNISERS = (recognise_diann_report, recognise_spectronaut_report)
RECOGNISERS = (
    *LONG_REPORT_RECOGNISERS,
    recognise_maxquant,
    recognise_fragpipe,
    recognise_fragpipe_tmt,
    recognise_proteome_discoverer,
    recognise_diann_matrix,
    recognise_spectronaut_pivot,
)
