"""Contrasts between classes, trends, interactions and conditional odds ratios."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from polyomic.analysis.gene_sets.enrichment import compute_gene_set_enrichment
from polyomic.analysis.markers.contrasts import build_contrast_table, compute_contrast_z_scores
from polyomic.exceptions import InputError
from polyomic.parallel import WorkerPool
from polyomic.stats.gene_sets import GeneAnnotations, GeneSets
from tests.helpers.marker_tables import build_testers, compute_marker_table


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def build_contrasts(values, samples, interaction=None, **roles):
    """Return the table of contrasts, indexed by (contrast, feature)."""
    column = None if interaction is None else pd.Series(samples[interaction], name=interaction)
    table = build_contrast_table(build_testers(values, samples, **roles), WorkerPool(1), column)
    return table.set_index(["contrast", "feature"]).sort_index()


def list_discoveries(table):
    return [int(feature[1:]) for feature in table.index[table["q_value"] < 0.01]]


def test_pairwise_contrast_matches_mann_whitney_and_class_means(rng):
    y = np.array(list("abc"))[np.arange(180) % 3]
    values = rng.normal(size=(180, 12)) + np.outer(y == "a", np.linspace(0, 1, 12))

    table = build_contrasts(values, {"y": y})

    assert set(table.index.unique("contrast")) == {"a vs b", "a vs c", "b vs c", "a vs rest", "b vs rest", "c vs rest"}
    for name, others in (("a vs c", y == "c"), ("a vs rest", y != "a")):
        expected = stats.mannwhitneyu(values[y == "a"], values[others], use_continuity=False).pvalue
        assert_allclose(np.log(table.loc[name, "p_value"]), np.log(expected), rtol=0.06, atol=0.01)
        assert_allclose(table.loc[name, "change"], values[y == "a"].mean(0) - values[others].mean(0), atol=1e-4)


def test_contrasts_are_only_against_rest_for_many_classes(rng):
    table = build_contrasts(rng.normal(size=(33, 12)), {"y": [f"c{index % 11}" for index in range(33)]})

    assert set(table.index.unique("contrast")) == {f"c{index} vs rest" for index in range(11)}


@pytest.mark.parametrize("n_samples", [12, 90])
@pytest.mark.parametrize("outcome", ["classes", "number"])
def test_marker_interval_excludes_no_change_in_its_direction(rng, outcome, n_samples):
    level = np.arange(n_samples) % 3
    values = rng.standard_t(2, (n_samples, 200)) + np.outer(level, rng.normal(0, 15 / n_samples**0.5 / 2, 200))
    y = np.array(list("abc"))[level] if outcome == "classes" else level + rng.normal(0, 0.2, n_samples)

    markers = compute_marker_table(values, {"y": y}, outcome="y", confounders="none", group="none").query("is_marker")

    signs = np.where(markers["direction"].str.startswith("higher"), 1, -1)
    assert len(markers) > 10
    assert (markers[["effect", "change", "change_low", "change_high"]].mul(signs, axis=0) > 0).all(axis=None)


def test_matched_pairs_give_ratio_of_discordant_pairs():
    case_exposed, control_exposed = np.repeat([[1, 0, 1, 0], [0, 1, 1, 0]], [30, 10, 15, 15], axis=1)
    values = np.column_stack([control_exposed, case_exposed]).reshape(-1, 1)

    row = build_contrasts(values, {"y": np.arange(140) % 2, "set": np.arange(140) // 2}, group="set").iloc[0]

    assert row["change_unit"] == "conditional odds ratio"
    assert row["change"] == pytest.approx(3, rel=0.01)
    assert np.log(row["change_high"] / row["change"]) == pytest.approx(1.96 * (1 / 30 + 1 / 10) ** 0.5, rel=0.01)


@pytest.mark.parametrize("n_subjects", [8, 60])
def test_group_by_time_interaction_compares_changes_within_subjects(rng, n_subjects):
    subjects, is_after = np.divmod(np.arange(2 * n_subjects), 2)
    is_treated = subjects % 2
    values = 5 * rng.normal(size=(n_subjects, 100))[subjects] + rng.normal(0, 0.3, (2 * n_subjects, 100))
    values[:, :5] += 3 * (is_treated * is_after)[:, None]
    values[:, 5:15] += 3 * (is_treated + is_after)[:, None]
    samples = {"y": np.where(is_treated, "drug", "placebo"), "day": 14 * is_after, "id": subjects}

    table = build_contrasts(values, samples, "day", group="id").loc["drug vs placebo: 14 vs 0"]

    changes = values[1::2] - values[::2]
    assert list_discoveries(table) == [0, 1, 2, 3, 4]
    assert_allclose(table["change"], changes[1::2].mean(axis=0) - changes[::2].mean(axis=0), atol=1e-4)


def test_interaction_with_number_gives_difference_in_slopes(rng):
    y, age = np.arange(20) % 2, rng.uniform(20, 80, 20)
    values = rng.normal(0, 0.2, (20, 60)) + (y + 0.05 * age)[:, None]
    values[:, 0] += 0.1 * y * age
    age[0] = np.nan

    table = build_contrasts(values, {"y": y, "age": age}, "age").loc["1 vs 0: age"]

    assert list_discoveries(table) == [0]
    assert table["change"].iloc[0] == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize("outcome", ["number", "survival"])
def test_feature_by_treatment_interaction_separates_predictive_from_prognostic(rng, outcome):
    is_treated = np.arange(400) % 2
    values = rng.normal(size=(400, 20))
    risk = is_treated * values[:, 0] + 0.6 * values[:, 1] - is_treated
    samples = {"arm": np.where(is_treated, "drug", "placebo"), "y": risk + rng.normal(size=400)}
    samples |= {"time": rng.exponential(np.exp(-risk)), "event": rng.random(400) < 0.8}
    roles = {"time": "time", "event": "event"} if outcome == "survival" else {}

    table = build_contrasts(values, samples, "arm", **roles)

    interaction = table.loc["trend: drug vs placebo"]
    change = interaction["change"].iloc[0]
    assert 1 in list_discoveries(table.loc["trend"])
    assert list_discoveries(interaction) == [0]
    assert (np.log(change) if outcome == "survival" else change) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(("n_levels", "code"), [(1, "insufficient_data"), (12, "limit_exceeded")])
def test_interaction_refuses_column_with_one_or_too_many_levels(rng, n_levels, code):
    samples = {"y": np.arange(48) % 2, "diet": [f"diet {chr(97 + index // 2 % n_levels)}" for index in range(48)]}

    with pytest.raises(InputError) as error:
        build_contrasts(rng.normal(size=(48, 12)), samples, "diet")

    assert error.value.code == code


def test_enrichment_finds_set_in_its_contrasts_only(rng):
    y, diet = np.array(list("abc"))[np.arange(18) % 3], pd.Series(np.arange(18) // 9, name="diet")
    values = rng.normal(size=(18, 200))
    values[:, :20] += 2 * (y == "c")[:, None]
    values[:, 20:40] += 2 * (((y == "a").astype(int) - (y == "b")) * (2 * diet.to_numpy() - 1))[:, None]
    testers = build_testers(values, {"y": y})
    z_scores = compute_contrast_z_scores(testers, WorkerPool(1), diet)
    sets = {
        f"S{index}": genes for index, genes in enumerate(np.split(z_scores.index.get_level_values(1).to_numpy(), 10))
    }
    gene_sets = GeneSets(sets, GeneAnnotations().map_features_to_genes(z_scores.index))

    enriched = compute_gene_set_enrichment(testers, z_scores, gene_sets, diet).query("q_value < 0.001")

    directions = enriched.set_index(["gene_set", "contrast"])["direction"]
    assert directions["S0", "b vs c"] == "lower in b"
    assert directions["S1", "a vs b: 1 vs 0"] == "higher in a with 1"
    assert ("S0", "a vs b") not in directions
    assert set(enriched["gene_set"]) == {"S0", "S1"}
