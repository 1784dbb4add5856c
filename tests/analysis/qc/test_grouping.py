"""Which samples are grouped: subjects, technical replicates and duplicates, and the designs that only resemble them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

import polyomic as po
from polyomic.analysis.qc.grouping import group_related_samples
from polyomic.analysis.qc.subjects.clustering import _agglomerate
from polyomic.analysis.qc.subjects.counting_noise import _compute_dispersion_indices
from polyomic.analysis.qc.subjects.partitions import compute_pair_recall
from polyomic.analysis.qc.subjects.similarity import embed_samples, find_nearest_neighbours
from polyomic.stats.design import Design
from polyomic.stats.tasks import make_task
from tests.helpers.cohorts import SHARED

N_FEATURES = 300


def build_cohort(values, y, columns=None, *, seed=0, **roles):
    """Return a cohort in the order of `values`, whose IDs say nothing about the samples."""
    sample_ids = [f"S{index:04}" for index in np.random.default_rng(seed).permutation(len(values))]
    view = pd.DataFrame(np.asarray(values), sample_ids).add_prefix("f")
    return po.Cohort({"v": view}, pd.DataFrame({"y": y} | (columns or {}), sample_ids), outcome="y", **roles)


def group_samples(*args, **kwargs):
    """Return the group codes, and the issues by code, for the arguments of `build_cohort`."""
    cohort = build_cohort(*args, **kwargs)
    prepared = po.Preprocessor().resolve_config(cohort).fit_transform(cohort).views
    task = make_task(cohort.y, cohort.task)
    design = Design.fit(task, task.encode_target(cohort.y), cohort.groups)
    grouped, _, issues = group_related_samples(cohort, prepared, design)
    return pd.factorize(grouped.groups)[0], {issue.code: issue for issue in issues}


def draw_values(*levels, noise_sd=1.0, seed=0):
    """Return noise plus a random effect of each of `levels`, which are pairs of codes and a standard deviation."""
    rng = np.random.default_rng(seed)
    effects = [rng.normal(0, sd, (codes.max() + 1, N_FEATURES))[codes] for codes, sd in levels]
    return sum(effects) + rng.normal(0, noise_sd, effects[0].shape)


def draw_counts(log_means, seed=0):
    rng = np.random.default_rng(seed)
    log_depths = rng.normal(0, 0.2, (len(log_means), 1))
    return rng.poisson(np.exp(rng.normal(4, 1.5, N_FEATURES) + log_means + log_depths))


def repeat_codes(n_groups, size):
    return np.repeat(np.arange(n_groups), size)


def read_shared_view(name, view):
    values = pd.read_csv(SHARED / "cohorts" / name / f"{view}.tsv.gz", sep="\t", index_col=0).T
    return values, pd.read_csv(SHARED / "cohorts" / name / "samples.csv", index_col=0).loc[values.index]


@pytest.mark.parametrize(
    ("n_subjects", "size", "noise_sd"), [(40, 3, 1.2), (12, 2, 1), (10, 20, 1), (6, 4, 0.4), (4, 2, 0.3)]
)
def test_grouping_finds_subjects_without_column(n_subjects, size, noise_sd):
    subjects = repeat_codes(n_subjects, size)
    codes, issues = group_samples(draw_values((subjects, 1), noise_sd=noise_sd), subjects % 2)

    assert adjusted_rand_score(subjects, codes) == 1
    assert issues["repeated_subjects"].details == {"reason": "are far more alike than the rest", "column": None}


def test_grouping_finds_subjects_under_stronger_shared_factors():
    subjects = repeat_codes(50, 3)
    rng = np.random.default_rng(1)
    values = draw_values((subjects, 1)) + rng.normal(size=(150, 8)) @ rng.normal(size=(8, N_FEATURES))

    assert compute_pair_recall(group_samples(values, subjects % 2)[0], subjects) > 0.95


def test_grouping_finds_faint_subjects_that_have_one_outcome_each():
    subjects = repeat_codes(40, 3)

    assert compute_pair_recall(group_samples(draw_values((subjects, 0.5)), subjects % 2)[0], subjects) > 0.75


@pytest.mark.parametrize(("n_subjects", "n_repeated"), [(100, 15), (700, 100)])
def test_grouping_finds_minority_of_repeats(n_subjects, n_repeated):
    subjects = np.r_[np.arange(n_subjects), np.arange(n_repeated)]
    codes, _ = group_samples(draw_values((subjects, 1), noise_sd=0.6), subjects % 2)

    assert adjusted_rand_score(subjects, codes) == 1


def test_grouping_finds_pairs_whose_outcome_differs():
    subjects, treatment = repeat_codes(4, 2), np.arange(8) % 2
    codes, _ = group_samples(draw_values((subjects, 1), (treatment, 2)), treatment)

    assert adjusted_rand_score(subjects, codes) == 1


@pytest.mark.parametrize(("n_donors", "n_lanes"), [(6, 4), (4, 2), (3, 4), (4, 12)])
def test_grouping_joins_lanes_of_few_donors(n_donors, n_lanes):
    donors = repeat_codes(n_donors, n_lanes)
    codes, issues = group_samples(draw_counts(draw_values((donors, 0.2), noise_sd=0)), donors % 2)

    assert adjusted_rand_score(donors, codes) == 1
    assert list(issues) == ["repeated_subjects"]


def test_grouping_joins_one_resequenced_library():
    libraries = np.r_[np.arange(12), 0]
    codes, issues = group_samples(draw_counts(draw_values((libraries, 0.2), noise_sd=0)), libraries % 2)

    assert adjusted_rand_score(libraries, codes) == 1
    assert issues["repeated_subjects"].details["reason"] == "differ by little more than counting noise"


def test_grouping_only_warns_if_each_class_is_one_library():
    y = repeat_codes(2, 4)
    counts = draw_counts(draw_values((y, 0.4), noise_sd=0))
    codes, issues = group_samples(counts, y)

    assert len(set(codes)) == 8
    assert [(issue.code, issue.action) for issue in issues.values()] == [("technical_replicates", "none")]
    assert not group_samples(counts, y, group="none")[1]


@pytest.mark.parametrize("is_counts", [True, False])
@pytest.mark.parametrize(("n_classes", "size"), [(2, 2), (2, 3), (2, 6), (12, 8)])
def test_grouping_keeps_biological_replicates_of_separated_classes(n_classes, size, is_counts):
    y = repeat_codes(n_classes, size)
    values = draw_values((y, 1.5), noise_sd=0.07)

    assert not group_samples(draw_counts(values) if is_counts else values, y.astype(str), task="classification")[1]


def test_grouping_keeps_replicates_of_numeric_doses():
    doses = repeat_codes(5, 3)

    assert not group_samples(draw_values((doses, 1), noise_sd=0.3), 10.0**doses, task="regression")[1]


def test_grouping_keeps_replicates_beside_outliers():
    y = repeat_codes(3, 3)
    values = draw_values((y, 1), noise_sd=0.2)
    values[::3] += np.random.default_rng(1).normal(size=(3, N_FEATURES))

    assert not group_samples(values, y)[1]


@pytest.mark.parametrize("has_column", [True, False])
def test_grouping_keeps_replicates_of_factorial_design(has_column):
    cells = repeat_codes(6, 3)
    values = draw_values((cells // 2, 0.6), (cells % 2, 0.3), (cells, 0.3), noise_sd=0.1)

    assert not group_samples(values, cells % 2, {"condition": cells} if has_column else {})[1]


@pytest.mark.parametrize(("lineage_sd", "n_labelled"), [(0.6, 200), (2, 0), (2, 120)])
def test_grouping_ignores_few_large_lineages(lineage_sd, n_labelled):
    lineages = repeat_codes(10, 20)
    labels = np.where(np.arange(200) < n_labelled, lineages, np.nan)
    response = np.random.default_rng(1).normal(size=200)

    assert not group_samples(draw_values((lineages, lineage_sd)), response, {"lineage": labels})[1]


@pytest.mark.parametrize("name", ["kit_owner", "study_group", "x"])
def test_grouping_prefers_column_to_clusters_under_any_name(name):
    subjects = repeat_codes(30, 4)
    unused = {"coarser": subjects // 2, "random": np.random.default_rng(1).integers(30, size=120), "arm": subjects % 2}
    codes, issues = group_samples(draw_values((subjects, 0.6)), subjects % 2, unused | {name: subjects})

    assert adjusted_rand_score(subjects, codes) == 1
    assert issues["repeated_subjects"].details == {"reason": f"share their {name}", "column": name}


def test_grouping_prefers_clusters_to_column_that_splits_subjects():
    specimens = repeat_codes(60, 2)
    subjects = specimens // 3
    values = draw_values((subjects, 1), (specimens, 0.6), noise_sd=0.6)

    assert adjusted_rand_score(subjects, group_samples(values, subjects % 2, {"specimen": specimens})[0]) == 1


@pytest.mark.parametrize(("family_sd", "expected"), [(0, "patient"), (0.7, "family")])
def test_grouping_joins_stated_subjects_only_if_related(family_sd, expected):
    patients = repeat_codes(60, 2)
    values = draw_values((patients, 1), (patients // 3, family_sd))
    _, issues = group_samples(values, patients % 2, {"patient": patients, "family": patients // 3})

    assert issues["repeated_subjects"].details["column"] == expected


@pytest.mark.parametrize(("label_format", "n_groups"), [("Patient {}", 5), ("donor_{}", 5), ("Cluster {}", 40)])
def test_grouping_reads_role_from_labels(label_format, n_groups):
    levels = repeat_codes(5, 8)
    labels = [label_format.format(level) for level in levels]
    codes, _ = group_samples(draw_values((levels, 0)), np.arange(40) % 2, {"source_name": labels})

    assert len(set(codes)) == n_groups


@pytest.mark.parametrize(
    ("name", "roles"), [("line", {"traits": ["line"]}), ("plex", {}), ("plex", {"confounders": "none"})]
)
def test_grouping_ignores_clusters_of_trait_or_technical_column(name, roles):
    levels = repeat_codes(20, 4)

    assert not group_samples(draw_values((levels, 1)), np.arange(80) % 2, {name: levels}, **roles)[1]


def test_grouping_finds_subjects_nested_in_plates():
    subjects = repeat_codes(40, 2)
    codes, _ = group_samples(draw_values((subjects, 1)), subjects % 2, {"plate": subjects // 4})

    assert adjusted_rand_score(subjects, codes) == 1


def test_grouping_separates_sexes_unless_groups_are_families():
    clusters = repeat_codes(30, 2)
    values = draw_values((clusters, 1))
    sexes = np.where(clusters % 3, "female", "male")
    sexes[1] = "female"

    assert len(set(group_samples(values, clusters % 2, {"sex": sexes})[0])) == 31
    assert len(set(group_samples(values, clusters % 2, {"sex": ["female", "male"] * 30})[0])) == 30


@pytest.mark.parametrize("seed", range(4))
def test_grouping_is_invariant_to_order_ids_and_unit(seed):
    rng = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(30), rng.integers(1, 5, 30))
    values = np.exp(8 + draw_values((subjects, 0.7), seed=seed))
    order = rng.permutation(len(subjects))
    codes, _ = group_samples(values, subjects % 2)
    reordered, _ = group_samples(values[order] / 1000, subjects[order] % 2, seed=1)

    assert codes.max() + 1 < len(codes)
    assert adjusted_rand_score(codes[order], reordered) == 1


def test_grouping_ignores_patients_with_one_shared_lesion():
    rng = np.random.default_rng(0)
    calls = rng.random((180, 16)) < 0.04
    values = np.hstack([calls, 0.8 * calls + rng.normal(0, 0.015, calls.shape)])

    assert not group_samples(values, np.arange(180) % 2)[1]


def test_grouping_reports_only_exact_copies_of_segmented_profiles():
    rng = np.random.default_rng(0)
    segments = (rng.random((80, 30)) < 0.1) + rng.normal(0, 0.005, (80, 30))
    segments[1] = 0.9 * segments[0]
    segments[3] = segments[2]
    codes, issues = group_samples(segments.repeat(10, axis=1), np.arange(80) % 2)

    assert list(issues) == ["duplicate_samples"]
    assert (len(set(codes)), codes[2]) == (79, codes[3])


@pytest.mark.parametrize(("n_features", "n_pairs"), [(30, 0), (100, 1)])
def test_grouping_needs_more_features_for_duplicates_across_sexes(n_features, n_pairs):
    values = np.random.default_rng(0).normal(size=(40, n_features))
    values[1] = values[0]
    y = np.arange(40) // 20

    assert len(set(group_samples(values, y)[0])) == 39
    assert len(set(group_samples(values, y, {"sex": ["f", "m"] * 20})[0])) == 40 - n_pairs


@pytest.mark.parametrize("shape", [(60, 400), (700, 50)])
def test_embed_samples_gives_z_scores_without_class_structure(shape):
    rng = np.random.default_rng(0)
    y = np.arange(shape[0]) % 3
    view = build_cohort(rng.normal(size=shape) + rng.normal(size=(3, shape[1]))[y], y).views["v"]
    embedding = embed_samples(view, np.eye(3)[y], is_whitened=True)
    first, second = np.triu_indices(len(y), 1)
    z_scores = (embedding @ embedding.T)[first, second]

    assert z_scores.std() == pytest.approx(1, abs=0.1)
    assert z_scores[y[first] == y[second]].mean() == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_agglomerate_matches_average_linkage_of_scikit_learn(seed):
    embedding = np.random.default_rng(seed).random((30, 40), np.float32) ** 4
    similarities = embedding @ embedding.T
    threshold = np.quantile(similarities, 0.75)
    oracle = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=100 - threshold)
    codes, _, _ = _agglomerate(*find_nearest_neighbours(embedding, np.arange(30), 29), threshold, 1.5)

    assert adjusted_rand_score(oracle.fit_predict(100 - similarities), codes) == 1


def test_dispersion_indices_are_one_for_poisson_lanes_of_unequal_depth():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.outer([1, 2, 10], rng.uniform(20, 500, 5000))).astype(float)

    assert _compute_dispersion_indices(counts)[np.triu_indices(3, 1)] == pytest.approx(1, abs=0.07)


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize(
    ("name", "view", "min_recall"),
    [
        ("labor", "cytof", 0.75),
        ("labor", "protein", 0.9),
        ("pregnancy", "immunesystem", 0.8),
        ("ibs_mars", "genera", 0.8),
    ],
)
def test_grouping_finds_real_subjects_without_column(name, view, min_recall):
    values, samples = read_shared_view(name, view)
    subjects = pd.factorize(samples["subject"])[0]
    codes, _ = group_samples(values, subjects % 2)

    assert compute_pair_recall(codes, subjects) > min_recall
    assert len(set(codes)) > 0.75 * len(set(subjects))


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
def test_grouping_pairs_airway_without_column():
    values, samples = read_shared_view("airway", "counts")

    assert adjusted_rand_score(samples["subject"], group_samples(values, samples["label"].to_numpy())[0]) == 1


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize(
    ("name", "view", "outcome", "columns"),
    [
        ("mammary", "counts", "label", []),
        ("mammary", "counts", "label", ["cell_type"]),
        ("mammary", "counts", "cell_type", []),
        ("tcga_lgg", "cnv", "sex", []),
        ("crc_yachida", "species", "sex", ["age", "bmi"]),
    ],
)
def test_grouping_keeps_real_independent_samples(name, view, outcome, columns):
    values, samples = read_shared_view(name, view)

    assert not group_samples(values, samples[outcome].to_numpy(), samples[columns].to_dict("list"))[1]
