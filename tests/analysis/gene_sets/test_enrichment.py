"""Gene-set enrichment with respect to the outcome."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.analysis.gene_sets.factors import _find_leading_edge
from tests.helpers.marker_tables import IS_CASE, N_SAMPLES

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")]


def run_study_with_gene_sets(views, set_size, directory):
    """Run a study whose gene sets S0, S1, ... are consecutive blocks of the features of the view `omics`."""
    blocks = np.reshape(list(views["omics"].columns), (-1, set_size))
    path = directory / "sets.gmt"
    path.write_text("\n".join("\t".join([f"S{index}", "", *genes]) for index, genes in enumerate(blocks)))
    cohort = po.Cohort(views, pd.DataFrame({"y": IS_CASE}), outcome="y")
    return po.run(cohort, models="linear", folds=2, gene_sets=path, jobs=1)


def test_enrichment_requires_self_contained_and_competitive_significance(tmp_path):
    # Thirty modules of correlated genes, of which the first is lower in cases, and a signal in every tenth other gene.
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(size=(N_SAMPLES, 30)), 20, axis=1) + rng.normal(size=(N_SAMPLES, 600))
    values[:, :20] -= 1.2 * IS_CASE[:, None]
    values[:, 20::10] += 1.5 * IS_CASE[:, None]
    view = pd.DataFrame(values).add_prefix("g")

    result = run_study_with_gene_sets({"omics": view, "panel": view.iloc[:, :20] + 1}, 20, tmp_path)

    enriched = result.tables["enrichment"].query("q_value < 0.05")
    assert enriched[["view", "gene_set", "direction"]].to_numpy().tolist() == [["omics", "S0", "lower in 1"]]
    assert set(enriched["genes"].item().split()) == {f"G{index}" for index in range(20)}


def test_enrichment_requires_difference_in_detected_values_with_detection_bias(tmp_path):
    # S0 is higher in cases, and S1 only drops out more often in them.
    rng = np.random.default_rng(0)
    log_intensities = rng.normal(25, 1.5, 300) + rng.normal(0, 0.7, (N_SAMPLES, 300))
    log_intensities[:, :15] += IS_CASE[:, None]
    dropout_rates = np.tile(rng.normal(0.12 + 0.06 * IS_CASE, 0.05)[:, None], 300)
    dropout_rates[:, 15:30] += 0.25 * IS_CASE[:, None]
    values = np.where(rng.random((N_SAMPLES, 300)) < dropout_rates, 0, 2**log_intensities)

    result = run_study_with_gene_sets({"omics": pd.DataFrame(values).add_prefix("g")}, 15, tmp_path)

    assert "detected:omics" in result.check.confounders
    assert result.tables["enrichment"].query("q_value < 0.05")["gene_set"].tolist() == ["S0"]


def test_leading_edge_ends_at_peak_of_running_sum():
    positions = np.array([0.9, 0.02, 0.5, 0.0, 0.1, 0.95])
    assert _find_leading_edge(positions).tolist() == [3, 1, 4]
