"""Markers in views with size factors, undetected values and compositional effects."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.helpers.marker_tables import IS_CASE, N_SAMPLES, compute_marker_table, get_marker_indices


@pytest.mark.parametrize("encoding", ["continuous", "counts"])
def test_markers_are_recovered_for_broad_signal_in_one_direction(encoding):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(N_SAMPLES, 2000))
    planted = rng.permutation(2000)[:800]
    values[:, planted] += 1.2 * IS_CASE[:, None]
    if encoding == "counts":
        values = np.exp(values / 3 + np.linspace(4, 9, 2000)).round()

    markers = get_marker_indices(compute_marker_table(values))

    assert len(markers & set(planted)) > 780
    assert len(markers - set(planted)) < 40


@pytest.mark.parametrize("is_logged", [False, True])
@pytest.mark.parametrize("undetected_value", [0, np.nan])
def test_protein_detected_only_in_cases_is_marker(is_logged, undetected_value):
    rng = np.random.default_rng(0)
    log_intensities = rng.normal(25, 1.5, 300) + rng.normal(0, 0.7, (N_SAMPLES, 300))
    log_intensities[:, :10] = rng.normal(0, 0.7, (N_SAMPLES, 10)) + np.where(IS_CASE, 23.5, 19)[:, None]
    values = log_intensities if is_logged else 2**log_intensities

    table = compute_marker_table(np.where(log_intensities > 21.5, values, undetected_value))

    assert table["is_marker"][:10].all()
    assert table["is_marker"].sum() <= 12
    assert_allclose(table["detected"][:10], 0.5, atol=0.02)


@pytest.mark.parametrize("encoding", ["percentages", "reads", "log proportions"])
def test_dominant_taxon_is_only_marker_of_composition(encoding):
    rng = np.random.default_rng(0)
    abundances = np.exp(rng.normal(0, 2.5, 300) + rng.normal(0, 1.2, (N_SAMPLES, 300)))
    abundances[:, 0] = abundances.sum(axis=1) * np.where(IS_CASE, 3, 0.01) * np.exp(rng.normal(0, 0.5, N_SAMPLES))
    reads = rng.multinomial(5000, abundances / abundances.sum(axis=1, keepdims=True))
    encodings = {"percentages": reads / 50, "reads": reads, "log proportions": np.log10(reads / 5000 + 1e-6)}

    assert get_marker_indices(compute_marker_table(encodings[encoding])) == {0}


@pytest.mark.parametrize("encoding", ["proportions", "centred log-ratios"])
def test_no_species_is_higher_in_cases_with_low_diversity(encoding):
    rng = np.random.default_rng(0)
    shape = (N_SAMPLES, 300)
    abundances = np.exp(rng.normal(0, 2, shape)) * (rng.random(shape) < np.geomspace(0.02, 0.9, 300))
    abundances *= rng.random(shape) < np.where(IS_CASE, 0.3, 1)[:, None]
    values = abundances / abundances.sum(axis=1, keepdims=True)
    if encoding == "centred log-ratios":
        values = np.log(values + 1e-7)
        values -= values.mean(axis=1, keepdims=True)

    table = compute_marker_table(values)

    assert set(table.query("is_marker")["direction"]) == {"lower in 1"}
