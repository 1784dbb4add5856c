"""Each known format yields its values, assay type and genes."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.preprocessing.assay_detection import infer_assay_type
from polyomic.stats.gene_sets import GeneAnnotations
from polyomic.study.config import StudyConfig
from polyomic.study.markers import read_gene_annotations
from tests.helpers.format_files import EXPECTED_VALUES, FORMAT_FILES, get_observed_values, read_view_cohort, write_table


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("name", FORMAT_FILES)
def test_read_cohort_returns_values_assay_type_and_genes_for_each_format(name, separator, tmp_path):
    assay_type, genes, text = FORMAT_FILES[name]
    cohort = read_view_cohort(write_table(tmp_path / "view.txt", text, separator))
    view = cohort.views["v"]
    assert get_observed_values(cohort) == EXPECTED_VALUES
    assert not any(note.topic == "unmatched" for note in cohort.notes)
    assert (view.assay_type, None if view.genes is None else view.genes["x"]) == (assay_type, genes)


# Spaces stand for tabs, and `~` for a space.
ANNOTATED_TABLES = {
    "featureCounts": "# Program:featureCounts v2\nGeneid Chr Start End Strand Length out/a.bam out/b.bam\n"
    "x 1;1 11;20 15;30 +;+ 99 1 2\ny 2 5 9 - 5 3 4",
    "DIA-NN": "Protein.Group Protein.Names Genes N.Sequences D:\\runs\\a.raw D:\\runs\\b.raw\n"
    "x X_HUMAN X 7 1 2\ny Y_HUMAN Y 8 3 4",
    "MaxQuant": "Protein~IDs Peptides Intensity Intensity~a Intensity~b LFQ~intensity~a LFQ~intensity~b "
    "Reverse Potential~contaminant id\n"
    "x 3 9 9 9 1 2   0\nREV__z 3 9 9 9 9 9 +  1\nCON__w 3 9 9 9 9 9  + 2\ny 3 9 9 9 3 4   3",
    "cBioPortal": "Hugo_Symbol Entrez_Gene_Id a b\nx 1 1 2\ny 2 3 4",
    "Firehose": "Hybridization~REF a b\ngene_id count count\nx 1 2\ny 3 4",
    "GEO": '!Series_title "one, two"\n!Sample_title "s" "t"\n!series_matrix_table_begin\n'
    '"ID_REF" "a" "b"\n"x" 1 2\n"y" 3 4\n!series_matrix_table_end',
    "GCT 1.2": "#1.2\n2 2\nNAME Description a b\nx na 1 2\ny na 3 4",
    "GCT 1.3": "#1.3\n2 2 1 1\nid weight a b\nplex na 1 1\nx 50 1 2\ny 60 3 4",
    "BIOM": "# Constructed from biom file\n#OTU~ID a b taxonomy\nx 1 2 Bacteria\ny 3 4 Archaea",
    "row numbers": " sample x y remark\n1 a 1 3 fine\n2 b 2 4 fine",
    "names last": "a b gene\n1.0 2 x\n3.0 4 y",
    "totals": "gene a b Total\nx 1 2 3\ny 3 4 7\n__no_feature 5 5 10\nTotal 4 6 10",
}


@pytest.mark.parametrize("format_name", ANNOTATED_TABLES)
def test_read_cohort_drops_annotation_rows_and_columns(format_name, tmp_path):
    (tmp_path / "view.txt").write_text(ANNOTATED_TABLES[format_name].replace(" ", "\t").replace("~", " "))
    (tmp_path / "samples.txt").write_text("field\ta\tb\nComposite Element REF\tvalue\tvalue\nsex\tm\tf\n")
    cohort = po.read_cohort({"v": tmp_path / "view.txt"}, tmp_path / "samples.txt", outcome="sex")
    assert cohort.frame("v").to_dict("index") == {"a": {"x": 1, "y": 3}, "b": {"x": 2, "y": 4}}
    assert cohort.y.tolist() == ["m", "f"]
    assert cohort.notes[0].startswith("v: read 2 samples and 2 features")


def test_olink_assay_in_two_panels_gives_two_features(tmp_path):
    path = write_table(tmp_path / "view.txt", "SampleID OlinkID Assay NPX\na OID1 IL6 1\na OID2 IL6 2\na OID3 TNF 3")
    assert po.read_view(path).loc["a"].to_dict() == {"IL6|OID1": 1, "IL6|OID2": 2, "TNF": 3}


MAF = """#version~2.4
Hugo_Symbol Chromosome Variant_Classification Tumor_Sample_Barcode
x 1 Missense_Mutation a
x 1 Nonsense_Mutation a
y 2 Silent b
Unknown 3 IGR b"""


def test_maf_gives_mutation_indicators_with_zero_for_unlisted_genes(tmp_path):
    path = write_table(tmp_path / "view.maf", MAF)
    assert get_observed_values(read_view_cohort(path)) == {"a": {"x": 1, "y": 0}, "b": {"x": 0, "y": 1}}
    assert po.read_view(path, ignore="Silent").to_dict("index") == {"a": {"x": 1}, "b": {"x": 0}}
    assert read_view_cohort(path, features={"v": pd.Index(["x", "z"])}).frame("v")["z"].tolist() == [0, 0]


def test_format_assay_type_applies_unless_values_were_transformed(tmp_path):
    rng = np.random.default_rng(0)
    intensities = pd.DataFrame(np.exp(rng.normal(2, 1, (60, 1)) + rng.normal(0, 0.4, (60, 20))))

    def infer_types_with_and_without_format(table):
        table.add_prefix("LFQ intensity s").to_csv(tmp_path / "view.csv", index_label="Protein IDs")
        cohorts = po.read_cohort({"v": tmp_path / "view.csv"}), po.Cohort({"v": po.read_view(tmp_path / "view.csv")})
        return [infer_assay_type(cohort.views["v"]) for cohort in cohorts]

    assert infer_types_with_and_without_format(intensities) == ["intensity", "intensity"]
    assert infer_types_with_and_without_format(intensities.round()) == ["intensity", "counts"]
    assert infer_types_with_and_without_format(np.log2(intensities) + 20) == ["log_intensity", "log_intensity"]
    assert infer_types_with_and_without_format(np.log2(intensities[:9]) + 20) == ["none", "none"]


def test_format_gene_symbols_are_used_as_gene_annotations(tmp_path):
    cohort = po.read_cohort({"v": write_table(tmp_path / "view.adat", FORMAT_FILES["SomaScan"].text)})
    features = pd.MultiIndex.from_tuples([("v", "x")])
    assert read_gene_annotations(StudyConfig(), cohort)[0].map_features_to_genes(features).item() == {"X", "X1", "X2"}
    table = pd.Series({"sp|P1|A_HUMAN": "A", "sp|P2|B_HUMAN": "B"})
    assert GeneAnnotations(annotations={"v": table}).map_features_to_genes(
        pd.MultiIndex.from_tuples([("v", "sp|P1|A_HUMAN")])
    ).item() == {"A"}


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("Biocrates", None, False),
        ("Nightingale", None, False),
        ("Olink, long", None, False),
        ("MZmine 2", None, True),
        ("Proteome Discoverer", None, True),
        ("DIA-NN, report", None, False),
        ("MaxQuant, by way of R", None, False),
        ("MaxQuant, by way of R", "Intensity", True),
        ("nf-core", None, None),
    ],
)
def test_format_states_whether_values_need_size_factors(name, value, expected, tmp_path):
    path = write_table(tmp_path / "view.txt", FORMAT_FILES[name].text)
    assert read_view_cohort(path, layouts={"v": {"value": value}}).views["v"].needs_size_factors is expected


def test_proteome_discoverer_names_samples_alike_for_each_header_style(tmp_path):
    text = "Accession Abundance:~F1:~126,~Sample Abundances~(Normalized):~F1:~126,~Sample\nx 1 2"
    path = write_table(tmp_path / "view.txt", text)
    assert po.read_view(path, value="Abundances (Normalized)").to_dict() == {"x": {"F1 126": 2}}
    r_friendly_path = write_table(tmp_path / "r.txt", "Accession Abundance~F1~126~Sample\nx 1")
    assert po.read_view(path).to_dict() == po.read_view(r_friendly_path).to_dict() == {"x": {"F1 126": 1}}


def test_gistic_peaks_are_named_by_cytoband_as_calls_or_values(tmp_path):
    text = """Unique~Name Descriptor Wide~Peak~Limits q~values Amplitude~Threshold a b ¤
    Deletion~Peak~~1 5q31.2~ chr5:1-9 0.01 0:~t>-0.1 0 2 ¤
    Deletion~Peak~~1~-~CN~values 5q31.2~ chr5:1-9 0.01 Actual~Copy~Change~Given 0.25 -1.5 ¤"""
    path = write_table(tmp_path / "all_lesions.txt", text)
    assert po.read_view(path).to_dict() == {"Deletion 5q31.2": {"a": 0, "b": 2}}
    assert po.read_view(path, value="CN values").to_dict() == {"Deletion 5q31.2": {"a": 0.25, "b": -1.5}}
    with pytest.raises(po.InputError, match="no measure"):
        po.read_view(path, value="q values")


def test_gdc_wgs_segments_are_recognised(tmp_path):
    text = "GDC_Aliquot_ID Chromosome Start End Num_Probes Segment_Mean\na chr1 1 100 5 0.25\na chr2 1 100 5 -0.5"
    assert po.read_view(write_table(tmp_path / "view.txt", text)).to_dict("index") == {
        "a": {"chr1": 0.25, "chr2": -0.5}
    }


def test_plexset_rcc_is_rejected(tmp_path):
    text = (
        "<Code_Summary>\nCodeClass Name Accession Count\nEndogenous1s x NM_1 5\nEndogenous2s x NM_1 6\n</Code_Summary>"
    )
    with pytest.raises(po.InputError, match="PlexSet"):
        po.read_view(write_table(tmp_path / "view.RCC", text, ","))
