"""The marker analysis of whole studies: markers, panels, selectors and gene sets."""

import pandas as pd
import pytest

import polyomic as po
from tests.helpers.cohorts import ROLES, make_small_cohort, make_small_tables, read_shared_cohort

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("stub_svg_rendering")]


def run_study(cohort, **settings):
    return po.run(cohort, **{"models": "linear", "jobs": 1, "folds": 3} | settings)


@pytest.mark.parametrize(
    "roles", [*ROLES.values(), {"outcome": "grade"}, ROLES["survival"] | {"survival_groups": 50}], ids=str
)
def test_study_recovers_planted_markers_and_panel_beats_random_panels(roles, tmp_path):
    result = run_study(po.Cohort(*make_small_tables(120), group="none", **roles))

    expected_columns = ["view", "feature", "importance", "frequency", "effect", "q_value", "is_marker"]
    assert result.markers.columns[:7].tolist() == expected_columns
    rna_table = result.markers.query("view == 'rna'").set_index("feature").sort_index()
    planted, null = rna_table[:24], rna_table[24:]
    assert planted["is_marker"].mean() >= 0.75
    assert null["is_marker"].sum() <= 3
    assert planted["importance"].mean() > 1.5 * null["importance"].mean()
    panels = result.tables["panels"]
    assert panels.at[0, "value"] > panels.at[0, "random_mean"]
    assert len(result.panel.features_) == panels.query("is_chosen")["size"].item()
    assert result.tables["clusters"]["cluster"].nunique() > 1
    assert ("<h2>Prognosis" in result.save(tmp_path).read_text()) == ("time" in roles)


@pytest.mark.usefixtures("two_inner_folds")
def test_selector_comparison_favours_anova_for_planted_signal(tmp_path):
    result = run_study(make_small_cohort("survival", n=150), select="anova:0.1,pca:3")

    significant_fractions = result.tables["selectors"].set_index("selector")["share_significant"]
    assert significant_fractions["anova:0.1"] > 0.8
    assert significant_fractions["none"] < 0.35
    assert result.tables["selector_maps"].groupby("selector")["held_out"].sum().tolist() == [50] * 3
    assert "KL divergence" in result.save(tmp_path).read_text()


@pytest.mark.usefixtures("two_inner_folds")
def test_selector_comparison_has_no_selection_bias_for_noise():
    result = run_study(make_small_cohort("survival", n=150, effect=0), select="anova:0.1")

    assert result.tables["selectors"]["share_significant"].max() < 0.2


def test_study_uses_gene_sets_and_annotations(tmp_path):
    views, samples = make_small_tables()
    genes = [f"GENE{index}" for index in range(120)]
    gmt_lines = ["\t".join(["PLANTED", "", *genes[:24]]), "", "\t".join(["OTHER", "", *genes[24:]])]
    (tmp_path / "sets.gmt").write_text("\r\n".join(gmt_lines))
    annotation = pd.DataFrame({"chromosome": 1, "id": views["rna"].columns, "Gene Symbol": genes})
    annotation.to_csv(tmp_path / "genes.csv", index=False)
    output_directory = tmp_path / "out"

    result = run_study(
        po.Cohort(views, samples, outcome="label", group="none"),
        gene_sets=tmp_path / "sets.gmt",
        annotations={"rna": tmp_path / "genes.csv"},
    )
    report = result.save(output_directory).read_text()

    assert result.tables["enrichment"].loc[0, ["list", "gene_set"]].tolist() == ["markers", "PLANTED"]
    assert "0% of cnv, 100% of rna" in report
    assert '"../sets.gmt"' in (output_directory / "study.toml").read_text()


@pytest.mark.usefixtures("two_inner_folds")
def test_study_recovers_known_genes_and_pathways_in_tcga_brca(shared):
    cohort = read_shared_cohort("tcga_brca", outcome="label")

    result = run_study(cohort, models="fusion", gene_sets=shared / "genesets" / "hallmark.v7.0.symbols.gmt")

    assert {"ESR1", "FOXA1", "FOXC1"} <= set(result.markers.query("view == 'mrna'")["feature"][:100])
    enriched_sets = set(result.tables["enrichment"].query("list == 'markers' and q_value < 0.05")["gene_set"])
    assert {"HALLMARK_ESTROGEN_RESPONSE_EARLY", "HALLMARK_G2M_CHECKPOINT"} <= enriched_sets
