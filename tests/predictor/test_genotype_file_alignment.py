"""Genotypes give the same predictions whichever allele a file counts, or are rejected."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.predictor.feature_matching import match_feature_names
from polyomic.stats.gene_sets import GeneAnnotations
from tests.helpers.format_files import write_rows, write_vcf

pytestmark = pytest.mark.usefixtures("two_inner_folds")

N_VARIANTS = 16

DOSAGES = [0, 1, 2, np.nan]

EXCHANGED = [2, 1, 0, np.nan]

ZEROS = [0, 0, 0, np.nan]


def write_genotypes(path, dosages, exchanged=()):
    """Write the dosages of G at A/G sites in the format of `path`'s suffix. The `exchanged` sites count A."""
    sites = [
        (site, "G", "A", 2 - values) if site in exchanged else (site, "A", "G", values)
        for site, values in dosages.items()
    ]
    if path.suffix == ".vcf":
        calls = {0: "0/0", 1: "0/1", 2: "1/1"}
        records = [
            (1, 1000 + site, ref, alt, *(calls.get(x, "./.") for x in values)) for site, ref, alt, values in sites
        ]
        return write_vcf(path, dosages.index, records)
    if path.suffix == ".traw":
        header = ["CHR", "SNP", "(C)M", "POS", "COUNTED", "ALT", *(f"{name}_{name}" for name in dosages.index)]
        rows = [[1, f"rs{site}", 0, 1000 + site, alt, ref, *values] for site, ref, alt, values in sites]
        return write_rows(path, [header, *rows])
    header = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE", *(f"rs{site}_{alt}" for site, _, alt, _ in sites)]
    table = pd.concat([values for *_, values in sites], axis=1)
    return write_rows(path, [header, *([0, name, 0, 0, 0, -9, *row] for name, row in table.iterrows())])


def simulate_genotypes(frequency=0.5, seed=0):
    """Return dosages with missing calls, and a sample table whose label depends on site 0."""
    rng = np.random.default_rng(seed)
    sample_ids = [f"s_{index:03}" for index in range(120)]
    dosages = pd.DataFrame(rng.binomial(2, frequency, (120, N_VARIANTS)), sample_ids, dtype=float)
    labels = np.where(dosages[0] + rng.normal(0, 0.4, 120) > 2 * frequency, "case", "control")
    return dosages.mask(rng.random(dosages.shape) < 0.03), pd.DataFrame({"id": sample_ids, "label": labels})


def read_genotypes(path, samples, **layout):
    samples.to_csv(path.parent / "samples.csv", index=False)
    return po.read_cohort({"snp": path}, path.parent / "samples.csv", outcome="label", layouts={"snp": layout})


def align_columns(tmp_path, columns, expected_names, **layout):
    """Return the cohort of a generic table with these `columns`, aligned to `expected_names`."""
    pd.DataFrame(columns, list("abcd")).assign(rs998_A=1, rs999_A=1).to_csv(tmp_path / "snp.csv")
    cohort = po.read_cohort({"snp": tmp_path / "snp.csv"}, layouts={"snp": {"samples": "rows", **layout}})
    return match_feature_names(cohort, {"snp": pd.Index(expected_names, dtype=object)})


def get_dosages(cohort, name):
    return cohort.views["snp"].select_observed(pd.Index([name]))[:, 0]


def get_allele_notes(result):
    return " ".join(note for note in result.notes if note.topic == "alleles")


@pytest.mark.parametrize(
    ("expected_name", "columns", "expected"),
    [
        ("1:10:A:G", {"1:10:G:A": DOSAGES}, EXCHANGED),
        ("1:10:A:G", {"chr1:10:g:a": DOSAGES}, EXCHANGED),
        ("MT:10:A:G", {"chrM:10:A:G": DOSAGES}, DOSAGES),
        ("1:10:A:G", {"1:10:T:C": DOSAGES}, DOSAGES),
        ("1:10:A:G", {"1:10:C:T": DOSAGES}, EXCHANGED),
        ("1:10:A:G", {"1:10:A:.": ZEROS}, ZEROS),
        ("1:10:A:G", {"1:10:G:.": ZEROS}, [2, 2, 2, np.nan]),
        ("1:10:AT:A", {"1:10:A:.": ZEROS}, ZEROS),
        ("1:10:AT:A", {"1:10:ATT:AT": DOSAGES}, DOSAGES),
        ("1:10:A:G", {"1:10:G:A": DOSAGES, "1:10:G:T": [1, 1, 0, 0]}, [1, 0, 0, np.nan]),
        ("1:10:A:T", {"1:10:G:A": DOSAGES, "1:10:G:T": [1, 1, 0, 0]}, [1, 1, 0, 0]),
        ("1:10:G:A", {"1:10:A:G": DOSAGES, "1:10:A:AT": [1, 1, 0, 0]}, EXCHANGED),
        ("1:10:A:AT", {"1:10:A:AT_A": DOSAGES}, EXCHANGED),
        ("1:10|A>G", {"1:10:G:A": DOSAGES}, EXCHANGED),
        ("1:10|A>G,T", {"1:10:A:G": DOSAGES, "1:10:A:T": [1, 1, 0, 0]}, [1, 2, 2, np.nan]),
        ("rs1_G", {"rs1_A": DOSAGES}, EXCHANGED),
        ("rs1_G", {"rs1_G(/A)": DOSAGES}, DOSAGES),
        ("rs1_G(/A)", {"rs1_A": DOSAGES}, EXCHANGED),
        ("rs1_AT(/A)", {"rs1_A(/AT)": DOSAGES}, EXCHANGED),
        ("rs1_A(/G)", {"rs1_A(/G,T)": DOSAGES}, DOSAGES),
        ("rs1_G", {"rs1_0(/A)": ZEROS}, ZEROS),
        ("rs1_G(/A)", {"rs1_0(/G)": ZEROS}, [2, 2, 2, np.nan]),
        ("rs1_G(/A)", {"rs1_A(/.)": [2, 2, 2, np.nan]}, ZEROS),
    ],
)
def test_alignment_counts_model_allele_for_equivalent_record(expected_name, columns, expected, tmp_path):
    cohort = align_columns(tmp_path, columns, [expected_name])
    assert_array_equal(get_dosages(cohort, expected_name), expected)


@pytest.mark.parametrize(
    ("expected_name", "columns"),
    [
        ("1:10:A:G", {"1:10:A:C": DOSAGES}),
        ("1:10:A:G", {"1:10:C:G": DOSAGES}),
        ("1:10:A:G", {"1:10:C:.": ZEROS}),
        ("1:10:A:G", {"1:10:G:A": [-1, 0, 1, 0]}),
        ("1:10:AT:A", {"1:10:ATT:A": DOSAGES}),
        ("rs1_G", {"rs1_0": ZEROS}),
        ("rs1_G", {"rs1_2": DOSAGES}),
        ("rs1_G", {"rs1_A": DOSAGES, "rs1_T": DOSAGES}),
        ("rs1_G(/A)", {"rs1_T": DOSAGES}),
        ("rs1_G(/A)", {"rs1_A(/G,T)": DOSAGES}),
    ],
)
def test_alignment_rejects_other_alleles_without_unaligned_option(expected_name, columns, tmp_path):
    with pytest.raises(po.InputError, match=r"cannot be aligned.*unaligned\W+missing"):
        align_columns(tmp_path, columns, [expected_name], ambiguous="exchanged")
    cohort = align_columns(tmp_path, columns, [expected_name], unaligned="missing")
    assert np.isnan(get_dosages(cohort, expected_name)).all()
    assert "1 variant treated as missing" in get_allele_notes(cohort)


@pytest.mark.parametrize(
    ("expected_name", "name"), [("1:10:A:T", "1:10:T:A"), ("1:10:A:AT", "1:10:AT:A"), ("rs1_C", "rs1_G")]
)
def test_alignment_rejects_ambiguous_exchange_without_ambiguous_option(expected_name, name, tmp_path):
    with pytest.raises(po.InputError, match=r"ambiguous\W+exchanged"):
        align_columns(tmp_path, {name: DOSAGES}, [expected_name])
    cohort = align_columns(tmp_path, {name: DOSAGES}, [expected_name], ambiguous="exchanged")
    assert_array_equal(get_dosages(cohort, expected_name), EXCHANGED)


def test_alignment_orients_palindromic_variant_by_unambiguous_variants(tmp_path):
    expected_names = ["1:10:A:T", *(f"2:{position}:A:G" for position in range(10))]
    exchanged = {f"2:{position}:G:A": DOSAGES for position in range(10)}
    cohort = align_columns(tmp_path, {"1:10:T:A": DOSAGES} | exchanged, expected_names)
    assert_array_equal(get_dosages(cohort, "1:10:A:T"), EXCHANGED)

    flipped = {f"2:{position}:T:C": DOSAGES for position in range(10)}
    with pytest.raises(po.InputError, match="1 variant cannot be aligned"):
        align_columns(tmp_path, {"1:10:A:T": DOSAGES} | flipped, expected_names)


def test_alignment_leaves_deletion_missing_when_record_is_models_insertion(tmp_path):
    cohort = align_columns(tmp_path, {"chr1:10:A:AT": DOSAGES}, ["1:10:A:AT", "1:10:AT:A"])
    assert_array_equal(get_dosages(cohort, "1:10:A:AT"), DOSAGES)
    assert np.isnan(get_dosages(cohort, "1:10:AT:A")).all()


def test_alignment_ignores_names_that_only_resemble_variants():
    cohort = po.Cohort({"snp": pd.DataFrame({"vitamin_C": [0, 1], "HLA_A": [2, 1]}, ["a", "b"])})
    aligned = match_feature_names(cohort, {"snp": pd.Index(["vitamin_A", "HLA_C"])})
    assert aligned.frame("snp").equals(cohort.frame("snp"))


@pytest.mark.parametrize("suffix", [".vcf", ".raw", ".traw"])
@pytest.mark.slow
def test_estimators_give_same_results_for_exchanged_alleles(suffix, tmp_path):
    dosages, samples = simulate_genotypes()
    path = tmp_path / f"calls{suffix}"
    training = read_genotypes(write_genotypes(path, dosages[:80]), samples)
    original = read_genotypes(write_genotypes(path, dosages[80:]), samples)
    exchanged = read_genotypes(write_genotypes(path, dosages[80:], exchanged=[0, 3, 7]), samples)
    model = po.Linear().fit(training)
    panel = po.Panel().fit(training)
    factors = po.Factors(2).fit(training)
    preprocessor = po.Preprocessor().fit(training)

    for method in (model.predict_proba, model.explain, panel.predict_proba, panel.explain, factors.transform):
        assert_array_equal(method(exchanged), method(original))
    assert preprocessor.transform(exchanged).frame("snp").equals(preprocessor.transform(original).frame("snp"))
    assert_allclose(model.predict_proba(exchanged[[5]]), model.predict_proba(original)[[5]], rtol=1e-5)

    expected, actual = (po.predict(model, cohort, top=2, patients=["s_100"]) for cohort in (original, exchanged))
    assert actual.predictions.equals(expected.predictions)
    assert actual.top_features.equals(expected.top_features)
    assert actual.patients["s_100"].drivers.equals(expected.patients["s_100"].drivers)
    assert get_allele_notes(actual).count("3 variants with exchanged alleles") == 1
    assert not get_allele_notes(expected)
    assert not get_allele_notes(exchanged)


def test_annotation_matches_variant_by_position():
    annotations = GeneAnnotations(annotations={"snp": pd.Series({"1:10": "COMT"})})
    assert annotations.map_features_to_genes(pd.MultiIndex.from_tuples([("snp", "1:10:A:G")])).tolist() == [{"COMT"}]


def fit_without_alleles(dosages, samples, suffix=".vcf"):
    """Return a model with the feature names of release 0.2, and a function that makes its cohorts."""

    def make_cohort(table):
        names = [f"1:{1000 + site}" if suffix == ".vcf" else f"rs{site}" for site in table]
        return po.Cohort({"snp": table.set_axis(names, axis=1)}, samples, outcome="label")

    return po.Linear().fit(make_cohort(dosages)), make_cohort


@pytest.mark.parametrize("suffix", [".vcf", ".traw"])
def test_model_without_alleles_accepts_training_file_but_not_exchanged(suffix, tmp_path):
    dosages, samples = simulate_genotypes()
    model, make_cohort = fit_without_alleles(dosages, samples, suffix)
    path = tmp_path / f"calls{suffix}"
    cohort = read_genotypes(write_genotypes(path, dosages), samples)
    assert_array_equal(model.predict_proba(cohort), model.predict_proba(make_cohort(dosages)))
    assert "equal the training means" in get_allele_notes(po.predict(model, cohort, patients=["s_100"]))
    with pytest.raises(po.InputError, match="knows no alleles"):
        model.predict_proba(read_genotypes(write_genotypes(path, dosages, exchanged=[0]), samples))


def test_model_without_alleles_verifies_new_cohort_by_minor_allele(tmp_path):
    dosages, samples = simulate_genotypes(frequency=0.2)
    model, make_cohort = fit_without_alleles(dosages[:80], samples)
    path = tmp_path / "calls.vcf"
    cohort = read_genotypes(write_genotypes(path, dosages[80:]), samples)
    assert_array_equal(model.predict_proba(cohort), model.predict_proba(make_cohort(dosages[80:])))
    with pytest.raises(po.InputError, match=r"1 indicate exchanged alleles \('1:1000'\)"):
        model.predict_proba(read_genotypes(write_genotypes(path, dosages[80:], exchanged=[0]), samples))


def test_predict_command_rejects_model_without_alleles_unless_option_is_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dosages, samples = simulate_genotypes()
    model, make_cohort = fit_without_alleles(dosages[:80], samples)
    po.save(model, "model.polyomic")
    write_genotypes(tmp_path / "calls.vcf", dosages[80:])
    command = "predict model.polyomic --view snp=calls.vcf --out out"

    rejected = CliRunner().invoke(app, command)
    assert rejected.exit_code != 0
    assert "--layout snp.alleles=same" in rejected.output

    accepted = CliRunner().invoke(app, f"{command} --layout snp.alleles=same", catch_exceptions=False)
    assert "knows no alleles for 16 variants" in accepted.output
    expected = model.predict_proba(make_cohort(dosages[80:]))[:, 0]
    assert_allclose(pd.read_csv("out/predictions.csv")["p_case"], expected, rtol=1e-4)
