"""Reading Bioconductor's classes of one experiment.

A class is recognised by its slots, since a file does not record which classes a subclass extends.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.containers.base import build_view, find_genes, number_samples, select_layer
from polyomic.io.containers.taxa import build_taxon_view
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView
from polyomic.io.r.tables import convert_numeric_matrix, convert_table, convert_vector, has_names, make_name_index
from polyomic.io.r.values import NULL, RValue

_TXIMPORT_ASSAYS = ("counts", "abundance", "length")
#: By class and assay: the assay type, and whether the values still need size factors.
_STATED_SCALES: Mapping[tuple[str, str], tuple[str | None, bool]] = {
    ("DESeqDataSet", "counts"): ("counts", True),
    ("DESeqTransform", "1"): (None, False),
    ("DGEList", "counts"): ("counts", True),
    ("EList", "E"): ("log_intensity", False),
    ("EListRaw", "E"): ("intensity", True),
}


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Assays of shape (n_features, n_samples), with the annotation of both axes."""

    class_name: str
    assays: Mapping[str, RValue]
    #: The assay that the class defines as its data.
    default_assay: str | None = None
    sample_annotation: RValue = NULL
    feature_annotation: RValue = NULL
    #: The names of the features, if the class stores them apart from the assays.
    feature_names: RValue = NULL
    #: The `GRanges` whose coordinates name the features if nothing else does.
    feature_ranges: RValue = NULL
    #: The names of further experiments in the object, which are not read.
    alternative_experiments: tuple[str, ...] = ()

    def read_sample_annotation(self, source_name: str) -> pd.DataFrame:
        """Return the annotation of the samples, indexed by ID."""
        annotation = convert_table(self.sample_annotation, source_name)
        if has_names(annotation.index):
            return annotation
        sample_ids = self._get_assay_sample_ids()
        if sample_ids is None:
            return annotation.set_axis(number_samples(len(annotation)))
        return annotation.set_axis(sample_ids) if len(annotation) == len(sample_ids) else pd.DataFrame(index=sample_ids)

    def read_view(self, source_name: str, context: ReadContext) -> ParsedView:
        """Read the assay that the option `layer` names, or else the default or only one."""
        assay = select_layer(self.assays, self.default_assay, source_name, context)
        matrix = convert_numeric_matrix(self.assays[assay], f"The assay {assay!r} of {source_name}")
        annotation = self.read_sample_annotation(source_name)
        if len(annotation) != matrix.shape[1]:
            annotation = pd.DataFrame(index=matrix.columns if has_names(matrix.columns) else None)
        sample_ids = annotation.index if len(annotation) else number_samples(matrix.shape[1])
        feature_table = convert_table(self.feature_annotation, source_name)
        features = self._get_features(matrix, feature_table, source_name)
        genes = find_genes(feature_table.set_axis(features)) if len(feature_table) == len(features) else None
        notes = [f"{self.class_name}'s assay {assay!r}" if assay != "1" else self.class_name]
        if unread_names := [*(name for name in self.assays if name != assay), *self.alternative_experiments]:
            notes.append(f"did not read {format_list(unread_names)}")
        view = build_view(matrix.T.set_axis(sample_ids).set_axis(features, axis=1), context, notes, annotation, genes)
        default_scale = ("counts" if assay == "counts" else None, None)
        assay_type, needs_size_factors = _STATED_SCALES.get((self.class_name, assay), default_scale)
        return replace(view, assay_type=assay_type, needs_size_factors=needs_size_factors)

    def _get_assay_sample_ids(self) -> pd.Index | None:
        assay = next(iter(self.assays.values()), NULL)
        dimnames = (assay.get_attribute("dimnames") or assay.get_attribute("Dimnames")).items
        return make_name_index(dimnames[1][1]) if len(dimnames) > 1 else None

    def _get_features(self, matrix: pd.DataFrame, feature_table: pd.DataFrame, source_name: str) -> pd.Index:
        """Return the features' names. Row numbers do not serve, since they would differ in the next cohort."""
        for names in (make_name_index(self.feature_names), matrix.index, feature_table.index):
            if names is not None and has_names(names) and len(names) == len(matrix):
                return names
        if self.feature_ranges.get_attribute("ranges"):
            return _format_coordinates(self.feature_ranges)
        raise InputError(
            f"The features of {source_name} have no names. In R, set its rownames, and save it again.",
            code="unsupported",
        )


@dataclass(frozen=True)
class TaxonExperiment:
    """A `phyloseq` object, or an `otu_table` alone."""

    otu_table: RValue
    sample_data: RValue = NULL
    tax_table: RValue = NULL

    def read_sample_annotation(self, source_name: str) -> pd.DataFrame:
        """Return the annotation of the samples, indexed by ID."""
        if not self.sample_data:
            return pd.DataFrame(index=self._read_values(source_name).index)
        annotation = convert_table(self.sample_data, source_name)
        return annotation if has_names(annotation.index) else annotation.set_axis(number_samples(len(annotation)))

    def read_view(self, source_name: str, context: ReadContext) -> ParsedView:
        values = self._read_values(source_name)
        taxonomy = convert_table(self.tax_table, source_name).reindex(values.columns)
        annotation = self.read_sample_annotation(source_name).reindex(values.index)
        return build_taxon_view(values, taxonomy, annotation, source_name, "phyloseq", context)

    def _read_values(self, source_name: str) -> pd.DataFrame:
        matrix = convert_numeric_matrix(self.otu_table, source_name)
        return matrix.T if self.otu_table.get_attribute("taxa_are_rows").to_array().all() else matrix


def find_experiment(value: RValue) -> Experiment | TaxonExperiment | None:
    """Return `value` as an experiment, or None if it is of no supported class."""
    get_slot, get_element = value.get_attribute, value.get_element
    # A `RaggedExperiment` has these slots too, but its `assays` are ranges.
    if get_slot("assays") and get_slot("colData") and not get_slot("rowidx"):
        return _parse_summarized_experiment(value)
    if get_slot("assayData") and get_slot("phenoData"):
        return Experiment(
            class_name=value.class_name,
            assays=dict(get_slot("assayData").items),
            default_assay="exprs",
            sample_annotation=get_slot("phenoData", "data"),
            feature_annotation=get_slot("featureData", "data"),
        )
    if get_slot("otu_table"):
        return TaxonExperiment(get_slot("otu_table"), get_slot("sam_data"), get_slot("tax_table"))
    if get_slot("taxa_are_rows"):
        return TaxonExperiment(value)
    if value.class_name in ("DGEList", "EList", "EListRaw"):
        assay, samples = ("counts", "samples") if value.class_name == "DGEList" else ("E", "targets")
        return Experiment(
            class_name=value.class_name,
            assays={assay: get_element(assay)},
            sample_annotation=get_element(samples),
            feature_annotation=get_element("genes"),
        )
    if value.type == "VEC" and all(map(get_element, (*_TXIMPORT_ASSAYS, "countsFromAbundance"))):
        assays = {name: get_element(name) for name in _TXIMPORT_ASSAYS}
        return Experiment(class_name="tximport", assays=assays, default_assay="counts")
    return None


def _parse_summarized_experiment(value: RValue) -> Experiment:
    """Parse a `SummarizedExperiment` or a subclass, in any of the layouts since it was part of GenomicRanges."""
    assay_list = value.get_attribute("assays")
    # The list is in a slot (`SimpleAssays`), in a field of a reference class (`ShallowSimpleListAssays`), or direct.
    candidates = (assay_list.get_attribute("data"), *map(assay_list.get_element, (".->data", "data")), assay_list)
    assays = dict(next((candidate for candidate in candidates if candidate.get_attribute("listData")), NULL).items)
    ranges = value.get_attribute("rowRanges") or value.get_attribute("rowData")
    single_cell_data = value.get_attribute("int_colData")
    has_primary_counts = value.class_name == "DESeqDataSet" or single_cell_data or assays.keys() >= {*_TXIMPORT_ASSAYS}
    return Experiment(
        class_name=value.class_name,
        assays=assays,
        default_assay="counts" if has_primary_counts else None,
        sample_annotation=value.get_attribute("colData"),
        feature_annotation=(ranges or value).get_attribute("elementMetadata"),
        feature_names=(ranges.get_attribute("ranges") or ranges.get_attribute("partitioning") or value).get_attribute(
            "NAMES"
        ),
        feature_ranges=ranges,
        alternative_experiments=tuple(name for name, _ in single_cell_data.get_element("altExps").items),
    )


def _format_coordinates(ranges: RValue) -> pd.Index:
    """Return a name such as "chr1:100-109" for each range of a `GRanges`."""
    chromosomes = convert_vector(ranges.get_attribute("seqnames"))
    starts, widths = (ranges.get_attribute("ranges", name).to_array().tolist() for name in ("start", "width"))
    coordinates = zip(chromosomes, starts, widths, strict=True)
    return pd.Index([f"{name}:{start}-{start + width - 1}" for name, start, width in coordinates], dtype=object)
