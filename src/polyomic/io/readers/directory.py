"""Reading a view from a directory with a file for each sample."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from polyomic.data.columns import find_column
from polyomic.data.detection import average_replicates
from polyomic.data.feature_names import FeatureQualifiers, disambiguate_names, qualify_name, strip_qualifier
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.io.formats.base import infer_sample_name
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView, check_matrix_size
from polyomic.io.sample_names import find_common_suffix, normalise_sample_names
from polyomic.io.sample_table import read_generic_table
from polyomic.io.variant_merging import merge_variant_columns
from polyomic.messages import Message

#: File names in order of preference, since pipelines write several tables per sample. The view is read from the files
#: that match the first pattern with any match.
_SAMPLE_FILE_PATTERNS = (
    r"quant\.genes\.sf",
    r".*\.sf",
    r".*\.genes\.results",
    r".*\.isoforms\.results",
    r".*ReadsPerGene\.out\.tab",
    r"(.*[._])?abundance.*\.tsv",
    r".*\.bracken",
    r".*\.(RCC|rcc)",
    r".*gene_?families.*\.tsv",
    r".*\.(tsv|txt|csv|tab|counts?|htseq|out|maf|seg|profile)",
    r".*\.(vcf|vcf\.bgz|bcf)",
    r".*",
)
#: Hidden files, logs and manifests.
_AUXILIARY_FILE_PATTERN = re.compile(
    r"\..*|logs?|aux_info|libParams|gdc_(sample_sheet|manifest).*|(MANIFEST|annotations|README|md5sums?)\.txt"
    r"|.*(Log(\.final|\.progress)?\.out|SJ\.out\.tab|[._]k?report2?(\.txt)?)",
    re.IGNORECASE,
)
#: TCGA's sample types from 10 to 19 are normal tissue.
_TCGA_NORMAL_PATTERN = re.compile(r"TCGA-\w\w-\w{4}-1\d")


def read_sample_directory(
    directory: Path, read_file: Callable[[Path], ParsedView], context: ReadContext, other_inputs: Collection[Path]
) -> ParsedView:
    """Read each sample's file with `read_file`, and stack the samples.

    `other_inputs` are the study's other files, such as a sample table inside `directory`, which are skipped.
    """
    paths, n_skipped = list_sample_files(directory, other_inputs)
    samples: list[ParsedView] = []
    for path in paths:
        sample = read_file(path)
        if len(sample.values) != 1:
            raise InputError(
                f"{path} is not one sample, as each file of a directory must be. Move it out.", code="invalid_input"
            )
        samples.append(_reuse_feature_index(sample, samples[0], path, paths[0]) if samples else sample)
        check_matrix_size(str(directory), len(paths), sample.values.shape[1])

    sample_sheets = sorted(directory.glob("gdc_sample_sheet*"))
    if sample_sheets:
        sample_ids, id_source = _read_gdc_sample_ids(sample_sheets, paths), "the sample sheet"
    else:
        embedded_ids = [sample.values.index[0] for sample in samples]
        sample_ids, id_source = _infer_sample_ids(directory, paths, embedded_ids, context)
    first_sample = samples[0]
    values, qualifiers = _stack_samples(samples)
    values.index = pd.Index(sample_ids, dtype=object)
    metadata = pd.concat([sample.sample_metadata.reindex([0]) for sample in samples]).loc[~values.index.duplicated()]

    notes = [f"{format_count(len(paths), 'file')} of one sample each, named by {id_source}"]
    for note in first_sample.notes:
        is_common = all(note in sample.notes for sample in samples)
        notes.append(note if is_common else Message(t"in the first file, {note}"))
    if n_skipped:
        notes.append(f"skipped {format_count(n_skipped, 'file')} of another kind")
    if first_sample.allele_options.is_genotype_format:
        values, n_merged = merge_variant_columns(values, context)
        if n_merged:
            notes.append(f"aligned the alleles of {format_count(n_merged, 'variant')} between files")
    duplicate_ids = values.index[values.index.duplicated()]
    if len(duplicate_ids):
        if not sample_sheets:
            raise InputError(
                f"In {directory}, several files are of the sample {format_list(duplicate_ids)}. Keep one.",
                code="ambiguous_input",
            )
        values = average_replicates(values, values.index)
        notes.append(f"averaged {format_count(len(duplicate_ids), 'file')} into others of the same sample")
    return ParsedView(
        values=values,
        notes=notes,
        assay_type=first_sample.assay_type,
        needs_size_factors=first_sample.needs_size_factors,
        genes=first_sample.genes,
        qualifiers=qualifiers,
        flagged_features=first_sample.flagged_features,
        sample_metadata=metadata.reset_index(drop=True),
        omits_zeros=first_sample.omits_zeros,
        allele_options=first_sample.allele_options,
    )


def list_sample_files(directory: Path, other_inputs: Collection[Path]) -> tuple[list[Path], int]:
    """Return the sorted paths of the samples' files, and the number of other files that are not auxiliary."""
    excluded_paths = {path.resolve() for path in other_inputs}
    paths = sorted(
        path
        for path in directory.rglob("*", recurse_symlinks=True)
        if path.is_file()
        and path.resolve() not in excluded_paths
        and not any(map(_AUXILIARY_FILE_PATTERN.fullmatch, path.relative_to(directory).parts))
    )
    for pattern in _SAMPLE_FILE_PATTERNS:
        if matches := [path for path in paths if re.fullmatch(rf"{pattern}(\.gz)?", path.name)]:
            return matches, len(paths) - len(matches)
    raise InputError(
        f"The directory {directory} holds no file to read. Give a table, or a file for each sample.",
        code="unreadable_file",
    )


def _reuse_feature_index(sample: ParsedView, first_sample: ParsedView, path: Path, first_path: Path) -> ParsedView:
    """Share the first sample's feature index if it is equal, since a copy takes more memory than the values.

    Otherwise raise an `InputError`, unless both files are in one format in which the features vary by sample.
    """
    features, first_features = sample.values.columns, first_sample.values.columns
    if features.equals(first_features):
        values = sample.values.set_axis(first_features, axis=1)
        return replace(sample, values=values, genes=None, qualifiers=first_sample.qualifiers)
    differing_features = features.symmetric_difference(first_features)
    has_same_format = sample.notes[:1] == first_sample.notes[:1]  # the first note is the format's name
    features_may_vary = first_sample.omits_zeros or first_sample.assay_type == "none"
    if not has_same_format or (len(differing_features) and not features_may_vary):
        raise InputError(
            f"{path} and {first_path} differ in their format or their features "
            f"({format_list(differing_features, 3)}). If one is cut off, copy it again; otherwise move it out.",
            code="invalid_input",
        )
    return sample


def _stack_samples(samples: list[ParsedView]) -> tuple[pd.DataFrame, FeatureQualifiers]:
    """Stack one-row views on the union of their features, and return the table with its qualifiers.

    Features are identified together with their IDs, if any, since a name may repeat in only some of the files.
    """
    first_sample = samples[0]
    features = first_sample.values.columns
    if all(sample.values.columns.equals(features) for sample in samples):
        values = np.concatenate([sample.values.to_numpy() for sample in samples])
        return pd.DataFrame(values, columns=features, copy=False), first_sample.qualifiers
    has_ids = first_sample.qualifiers.are_ids
    id_by_key: dict[str, str] = {}
    rows = []
    for sample in samples:
        ids = [sample.qualifiers.by_feature.get(name, "") if has_ids else "" for name in sample.values.columns]
        keys = pd.Index(list(map(qualify_name, sample.values.columns, ids, strict=True)), dtype=object)
        id_by_key.update(zip(keys, ids, strict=True))
        rows.append(average_replicates(sample.values.T, keys))  # a file may repeat a feature
    all_keys = pd.Index(list(id_by_key), dtype=object)
    values = np.full((len(rows), len(all_keys)), 0 if first_sample.omits_zeros else np.nan, dtype=np.float32)
    for row_index, row in enumerate(rows):
        values[row_index, all_keys.get_indexer(row.index)] = row.to_numpy().ravel()
    ids = list(id_by_key.values())
    names = disambiguate_names(list(map(strip_qualifier, all_keys, ids, strict=True)), ids)
    qualifiers = FeatureQualifiers(dict(zip(names, ids, strict=True)), True) if has_ids else FeatureQualifiers()
    return pd.DataFrame(values, columns=pd.Index(names, dtype=object), copy=False), qualifiers


def _read_gdc_sample_ids(sample_sheets: list[Path], paths: list[Path]) -> list[str]:
    """Look up each file's sample ID in the GDC's sample sheets. Of a tumour-normal pair, it is the tumour's."""
    table = pd.concat(map(read_generic_table, sample_sheets))
    file_names = find_column(table, "File Name", str(sample_sheets[0]))
    sample_ids = find_column(table, "Sample ID", str(sample_sheets[0]))
    tissue_types = table.reindex(columns=["Tissue Type", "Sample Type"]).astype(object).bfill(axis=1).iloc[:, 0]
    id_by_file_name = {
        file_name.removesuffix(".gz"): _select_tumour_id(paired_ids, paired_types)
        for file_name, paired_ids, paired_types in zip(file_names, sample_ids, tissue_types.fillna(""), strict=True)
    }
    return [id_by_file_name.get(path.name.removesuffix(".gz"), infer_sample_name(path)) for path in paths]


def _select_tumour_id(sample_ids: str, tissue_types: str) -> str:
    """Return the first of the comma-separated `sample_ids` that is no normal by its tissue type or its TCGA barcode."""
    pairs = zip_longest(map(str.strip, sample_ids.split(",")), tissue_types.lower().split(","), fillvalue="")
    sample_id, _ = min(pairs, key=lambda pair: "normal" in pair[1] or bool(_TCGA_NORMAL_PATTERN.match(pair[0])))
    return sample_id


def _infer_sample_ids(
    directory: Path, paths: list[Path], embedded_ids: list[str], context: ReadContext
) -> tuple[list[str], str]:
    """Derive sample IDs from file names, directory names or the files' contents. Return them with their source.

    The candidate with the most IDs in the sample table is chosen, and then the one with the most distinct IDs.
    """
    file_names = [path.name for path in paths]
    geo_accessions = [re.sub(r"^(GSM\d+)_.*", r"\1", name) for name in file_names]
    _, dot, extension = find_common_suffix(file_names).partition(".")
    candidates = [
        (list(map(infer_sample_name, paths)), "the files"),
        ([path.name.removesuffix(dot + extension) for path in paths], "the files"),
        *((names, "the files") for names in (geo_accessions, file_names) if context.count_known_samples(names)),
        ([path.relative_to(directory).parts[0] for path in paths], "their folders"),
        ([path.parent.name for path in paths], "their folders"),
        (embedded_ids, "their contents"),
    ]
    candidates = [(normalise_sample_names(names, context), source) for names, source in candidates]
    return max(candidates, key=lambda candidate: (context.count_known_samples(candidate[0]), len(set(candidate[0]))))
