"""Subtypes carried to held-out samples, their agreement with published ones, and SNF against snfpy."""

import warnings
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from common import measure_processor_seconds, print_tables, read_shared_cohort
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import spectral_clustering
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import check_array
from threadpoolctl import threadpool_limits

import polyomic as po
from polyomic.analysis.exploration.snf import MAX_NEIGHBOURS, compute_affinity, fuse_networks

IDH_WILD_TYPE_SUBTYPES = ("Classic-like", "Mesenchymal-like", "PA-like")


def read_known_labels(name, cohort):
    """Return the cancer type in tcga_kipan, the IDH status in tcga_lgg, and else the published subtype."""
    labels = cohort.samples["label" if name == "tcga_kipan" else "subtype"].replace("", None).dropna()
    return labels.isin(IDH_WILD_TYPE_SUBTYPES) if name == "tcga_lgg" else labels


def match_subtypes(subtypes, labels, *, is_one_to_one):
    """Return the label of each subtype: its commonest one, or that of the best one-to-one matching."""
    counts = pd.crosstab(subtypes, labels)
    if not is_one_to_one:
        return counts.idxmax(axis=1)
    rows, columns = linear_sum_assignment(counts, maximize=True)
    return pd.Series(counts.columns[columns], counts.index[rows])


def compute_agreement(subtypes, labels, matching):
    """Return the fraction of the labelled samples whose subtype has their label. An unassigned sample disagrees."""
    subtypes, labels = subtypes.align(labels, join="inner")
    return (subtypes.astype(float).map(matching) == labels).mean()


def measure_cohort_transfer(name, cohort, all_subtypes):
    """Explore a random two thirds of `cohort`, and assign the other third. `all_subtypes` are those of all samples."""
    is_new = np.random.default_rng(0).permutation(len(cohort)) % 3 == 0
    exploration = po.explore(cohort[~is_new])
    assigned = po.predict(exploration.classifier, cohort[is_new]).subtypes
    row = {"subtypes": str(exploration.n_subtypes)}
    for reference, labels in {"known": read_known_labels(name, cohort), "all": all_subtypes.astype(float)}.items():
        matching = match_subtypes(exploration.subtypes, labels, is_one_to_one=reference == "all")
        row[f"{reference}, explored"] = compute_agreement(exploration.subtypes, labels, matching)
        row[f"{reference}, assigned"] = compute_agreement(assigned, labels, matching)
    return row


def measure_transfer():
    """Give the agreement of both parts with the known labels, and with the subtypes of all samples."""
    cohorts = {name: read_shared_cohort(name).sort_by_id() for name in ("tcga_kipan", "tcga_lgg")}
    rows = {
        name: measure_cohort_transfer(name, cohort, po.explore(cohort).subtypes) for name, cohort in cohorts.items()
    }
    return pd.DataFrame.from_dict(rows, "index")


def summarise_agreement(exploration, published):
    subtypes = exploration.subtypes
    matching = match_subtypes(subtypes, published, is_one_to_one=False)
    return {
        "verdict": exploration.subtype_verdict,
        "stability": exploration.tables["subtype_sizes"]["stability"].min(),
        "ARI": adjusted_rand_score(published, subtypes[published.index].fillna(0)),
        "purity": compute_agreement(subtypes, published, matching),
        "commonest": ", ".join(matching),
        "classifier": exploration.tables["subtype_classifier"]["agreement"].iloc[0],
    }


def compare_with_published_subtypes():
    """Partition metabric into five subtypes by each method, and compare them with its published subtypes."""
    cohort = read_shared_cohort("metabric")
    published = read_known_labels("metabric", cohort)
    rows = {
        method: summarise_agreement(po.explore(cohort, subtypes=5, method=method), published)
        for method in ("factors", "snf", "nmf")
    }
    return pd.DataFrame.from_dict(rows, "index")


def fuse_with_snfpy(views):
    import snf

    def check_with_current_keywords(array, force_all_finite, **options):
        return check_array(array, ensure_all_finite=force_all_finite, **options)

    # snfpy 0.2.2 passes a keyword that scikit-learn has renamed.
    with mock.patch("snf.compute.check_array", check_with_current_keywords), warnings.catch_warnings(action="ignore"):
        return snf.snf(snf.make_affinity(views, normalize=False))


def fuse_with_polyomic(views):
    affinities = [compute_affinity(euclidean_distances(view, squared=True), MAX_NEIGHBOURS) for view in views]
    return fuse_networks(affinities, np.ones((len(views), len(views[0])), dtype=bool), MAX_NEIGHBOURS)


def compare_with_snfpy():
    """Fuse the preprocessed views of the samples that have all of them, from the values to the fused network."""
    rows = {}
    for name, view_names in (("cptac_coad", None), ("tcga_brca", None), ("tcga_kipan", ("cnv", "mirna", "rppa"))):
        cohort = po.Preprocessor().fit_transform(read_shared_cohort(name))
        is_complete = cohort.view_mask[list(view_names or cohort.views)].all(axis=1).to_numpy()
        views = [cohort.views[view].values[is_complete] for view in view_names or cohort.views]
        networks, seconds = {}, {}

        def record_network(fuse, networks=networks, views=views):
            networks[fuse] = fuse(views)

        for fuse in (fuse_with_polyomic, fuse_with_snfpy):
            seconds[fuse] = measure_processor_seconds(partial(record_network, fuse))
        network, expected = networks.values()
        labels = [spectral_clustering(matrix, n_clusters=4, random_state=0) for matrix in networks.values()]
        rows[name] = {
            "samples": str(is_complete.sum()),
            "largest relative difference": f"{np.abs(network / expected - 1).max():.0e}",
            "ARI": adjusted_rand_score(*labels),
            "seconds": seconds[fuse_with_polyomic],
            "snfpy's seconds": seconds[fuse_with_snfpy],
        }
    return pd.DataFrame.from_dict(rows, "index")


if __name__ == "__main__":
    with threadpool_limits(1):
        print_tables(
            transfer=measure_transfer, published=compare_with_published_subtypes, against_snfpy=compare_with_snfpy
        )
