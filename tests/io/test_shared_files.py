"""Real files from data portals and instruments, which are kept outside the repository."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.io.sample_table import read_sample_table
from tests.helpers.cohorts import get_score
from tests.helpers.format_files import read_view_cohort


@pytest.mark.parametrize(
    ("file_name", "shape", "sample", "feature", "value"),
    [
        ("cbioportal_data_rppa.txt", (876, 198), "TCGA-EW-A2FR-01", "YWHAE|14-3-3_epsilon", -0.933957861),
        ("gdc.rna_seq.augmented_star_gene_counts.tsv", (1, 96), "gdc", "ENSG00000000003.15", 429),
        ("GSE41169_series_matrix.txt", (5, 37), "GSM1009660", "cg00000029", 0.4549308),
        ("linkedomics_coad_proteome.cct", (97, 200), "01CO005", "A1BG", -1.1),
        ("r_write_table_coad_phospho.txt", (97, 200), "01CO006", "SLC12A8_T485__A0AV02:T485", 1.105),
        ("leukemia_v1.2.gct", (48, 200), "ALL_1", "AFFX-MurIL2_at", -161.8),
        ("cptac_brca_proteome_v1.3.gct", (122, 200), "X11BR047", "NP_001254479.2", -1.2407),
        ("tcga_assembler_LUAD_geneExp.txt", (576, 200), "TCGA-05-4244-01A-01R-1107-07", "?|100133144", 10.0113),
        (
            "rebuilt_firehose_ACC.RSEM_genes_normalized.data.txt",
            (79, 200),
            "TCGA-OR-A5J1-01A-11R-A29S-07",
            "?|100133144",
            3.2661,
        ),
        ("rebuilt_xena_LUAD_HiSeqV2.tsv", (576, 172), "TCGA-05-4244-01A", "A1BG", 4.7565),
    ],
)
def test_read_view_gives_expected_shape_and_cell_for_portal_file(shared, file_name, shape, sample, feature, value):
    cohort = po.Cohort({"v": po.read_view(shared / "files" / file_name)})
    assert cohort.shape == shape
    assert cohort.frame("v").at[sample, feature] == np.float32(value)


@pytest.mark.parametrize(
    ("file_name", "shape", "sample", "field", "value"),
    [
        ("cbioportal_data_clinical_patient.txt", (512, 37), "TCGA-3Z-A93Z", "AGE", "69"),
        (
            "cbioportal_cptac_data_clinical_patient.txt",
            (122, 23),
            "CPT000814",
            "ETHNICITY",
            "Black or African American",
        ),
        ("xena_TCGA-LUAD.survival.tsv", (738, 5), "TCGA.NJ.A4YI.01A", "_OS", "4"),
        ("firehose_KIRC.clin.merged.picked.txt", (502, 17), "tcga-a3-3306", "yearstobirth", "67"),
        ("linkedomics_coad_clinical.tsi", (110, 27), "01CO001", "Age", "729"),
        ("tcga_biotab_clinical_patient_luad.txt", (100, 109), "TCGA-05-4244", "form_completion_date", "2010-7-22"),
    ],
)
def test_read_cohort_gives_expected_shape_and_cell_for_portal_sample_table(
    shared, tmp_path, file_name, shape, sample, field, value
):
    table = read_sample_table(shared / "files" / file_name)
    ids = next(labels for labels in [list(table.columns[1:]), *table.to_numpy().T.tolist()] if sample in labels)
    pd.DataFrame({"x": range(len(ids))}, ids).to_csv(tmp_path / "view.csv")
    samples = po.read_cohort({"v": tmp_path / "view.csv"}, shared / "files" / file_name).samples
    assert (len(samples), samples.shape[1] - 1) == shape
    assert samples.at[sample, field] == value


def test_read_cohort_joins_unmodified_portal_files(shared):
    def read_portal_cohort(view, samples, **roles):
        return po.read_cohort({"v": shared / "files" / view}, shared / "files" / samples, **roles)

    assert len(read_portal_cohort("rebuilt_xena_LUAD_HiSeqV2.tsv", "xena_TCGA-LUAD.survival.tsv")) >= 563
    assert (
        read_portal_cohort("leukemia_v1.2.gct", "leukemia.cls", outcome="class").y.tolist()
        == ["ALL"] * 24 + ["AML"] * 24
    )
    assert (
        read_portal_cohort("GSE41169_series_matrix.txt", "GSE41169_series_matrix.txt", covariates=["age"])
        .covariates["age"]
        .iloc[0]
        == 32
    )
    luad = read_portal_cohort("tcga_assembler_LUAD_geneExp.txt", "tcga_biotab_clinical_patient_luad.txt")
    assert luad.frame("v").at["TCGA-05-4244", "?|100133144"] == np.float32(10.0113)
    breast = po.read_cohort(data=shared / "files" / "rebuilt_breast.h5mu", outcome="label")
    assert {name: (view.present_mask.sum(), len(view.features)) for name, view in breast.views.items()} == {
        "mrna": (220, 200),
        "mirna": (220, 184),
        "protein": (150, 142),
    }
    assert breast.frame("mrna").at["A0FJ", "RTN2"] == pytest.approx(4.362183)


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
def test_survival_study_runs_on_cbioportal_clinical_file(shared):
    views = {name: shared / "cohorts" / "tcga_kirc" / f"{name}.tsv.gz" for name in ("mirna", "rppa")}
    roles = {"time": "OS_MONTHS", "event": "OS_STATUS", "covariates": ["AGE", "AJCC_PATHOLOGIC_TUMOR_STAGE"]}
    # By default, the scores would be within the strata of FORM_COMPLETION_DATE.
    samples_path = shared / "files" / "cbioportal_data_clinical_patient.txt"
    cohort = po.read_cohort(views, samples_path, confounders=["none"], **roles)
    assert get_score(po.run(cohort, models="linear", markers=False, jobs=1), "linear", "c_index") > 0.72


def iter_expected_readings(shared):
    """Yield each instrument file's name, shape and one cell, as listed in the README beside them."""
    for line in (shared / "instruments" / "README.md").read_text().splitlines():
        if match := re.match(r"\| (\S+) \| (\d+) x (\d+); .*; ([^;]+), `(.+?)` = (\S*\d)", line):
            name, n_samples, n_features, sample, feature, value = match.groups()
            yield Path(name), (int(n_samples), int(n_features)), sample, feature.replace("\\", ""), float(value)


@pytest.mark.slow
def test_read_view_gives_expected_shape_and_cell_for_instrument_files(shared, tmp_path):
    readings = list(iter_expected_readings(shared))
    assert len(readings) == 22
    for name, shape, sample, feature, value in readings:
        view = po.read_view(shared / "instruments" / name)
        sample = view.index[0] if sample == "first run" else sample
        if name.suffixes == [".vcf", ".gz"]:  # the README may give a variant's position without its alleles
            (feature,) = (column for column in view if f"{column}:".startswith(f"{feature}:"))
        assert (view.shape, view.at[sample, feature]) == (shape, pytest.approx(value, rel=1e-6)), name
        pd.DataFrame({"y": "ill"}, view.index.unique()).to_csv(tmp_path / "samples.csv")
        layouts = {"v": {"flagged": "keep"}}
        cohort_view = read_view_cohort(shared / "instruments" / name, tmp_path / "samples.csv", layouts=layouts).frame(
            "v"
        )
        assert cohort_view.equals(view[~view.index.duplicated(keep=False)]), name


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
def test_biocrates_export_gives_concentrations_without_size_factors(shared):
    directory = shared / "instruments"
    roles = {"outcome": "Sample Description"}
    cohort = read_view_cohort(directory / "biocrates_webidq.xlsx", directory / "biocrates_webidq_samples.csv", **roles)
    assert (cohort.shape, cohort.frame("v").at["1098765082", "C0"]) == ((20, 1019), np.float32(16.4))
    assert (cohort.views["v"].assay_type, cohort.views["v"].needs_size_factors) == ("intensity", False)
    sheet = pd.read_excel(directory / "biocrates_webidq.xlsx", engine="calamine").dropna(subset="Sample type")
    np.testing.assert_allclose(cohort.frame("v"), sheet.loc[:, "C0":].astype(float), rtol=1e-6)


def test_proteome_discoverer_and_nanostring_files_join_their_sample_tables(shared):
    directory = shared / "instruments"
    path = directory / "proteome_discoverer_proteins.txt"
    proteins = pd.read_csv(path, sep="\t", index_col="Accession")
    np.testing.assert_allclose(po.read_view(path).T, proteins.filter(regex="^Abundance F"), rtol=1e-6)
    cohort = read_view_cohort(path, directory / "proteome_discoverer_samples.csv", outcome="condition")
    assert (cohort.shape, cohort.frame("v").at["127N", "O00330"]) == (
        (10, 175),
        np.float32(proteins.at["O00330", "Abundance F1 127N Sample"]),
    )
    assert po.read_view(directory / "nanostring_rcc").shape == (6, 828)
    cohort = read_view_cohort(directory / "nanostring_rcc", directory / "nanostring_samples.csv")
    assert (cohort.shape, cohort.frame("v").at["GSM8353323", "hsa-miR-656-3p"]) == ((6, 798), 28)
    assert cohort.samples["CartridgeID:v"].nunique() == 2


def test_qpcr_files_give_40_minus_mean_ct(shared):
    directory = shared / "instruments"
    wells = pd.read_csv(directory / "qpcr_sds" / "sample1.txt", sep="\t", header=None, na_values="Undetermined")
    expected = (40 - wells.groupby(5, sort=False)[7].mean()).fillna(-np.inf)
    view = po.read_view(directory / "qpcr_sds")
    np.testing.assert_allclose(view.loc["sample1", expected.index], expected, atol=1e-5)
    assert view.shape == (6, 191)
    cycles = po.read_view(directory / "qpcr_sds", feature="Pos", scale="abundance")
    assert cycles.at["sample1", "A1"] == pytest.approx(11.463166)

    chambers = pd.read_csv(directory / "qpcr_biomark.csv", skiprows=11).query("Call == 'Pass'")
    expected = 40 - chambers.pivot_table("Value", "Name", "Name.1")
    np.testing.assert_allclose(po.read_view(directory / "qpcr_biomark.csv").sort_index(axis=1), expected, atol=1e-5)


def test_gistic_lesions_give_calls_or_values(shared):
    path = shared / "instruments" / "all_lesions.conf_99.txt"
    peaks = pd.read_csv(path, sep="\t").filter(like="TCGA")
    np.testing.assert_allclose(po.read_view(path).T, peaks[:16])
    np.testing.assert_allclose(po.read_view(path, value="CN values").T, peaks[16:], rtol=1e-6)


def test_instrument_sample_tables_are_read_but_rejected_as_views(shared):
    directory = shared / "instruments"
    cases = read_sample_table(directory / "gdc_clinical.tsv").set_index("case_submitter_id", drop=False)
    assert (cases.shape, cases.at["TCGA-DD-A4NV", "age_at_index"]) == ((83, 158), "61")
    assert len(read_view_cohort(directory / "mzmine_quant.csv", directory / "mzmine_metadata.txt")) == 13
    cohort = read_view_cohort(directory / "metaboanalyst.csv", directory / "metaboanalyst.csv", outcome="Muscle loss")
    assert (cohort.shape, set(cohort.y)) == ((77, 63), {"cachexic", "control"})
    for name in ("sample.sav", "sample.dta"):
        assert read_sample_table(directory / name)["mylabl"].tolist()[:2] == ["Male", "Female"]
    for name in ("gdc_clinical.tsv", "sample.sav", "sample.dta"):
        with pytest.raises(po.InputError, match="is no matrix"):
            po.read_view(directory / name)
