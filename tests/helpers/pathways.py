"""Gene sets of the small cohort, and their scores computed with pandas."""

import pandas as pd

GENES = [f"rna{number:03d}" for number in range(120)]
#: The first 24 genes follow the outcome of `make_small_tables`.
GENE_SETS = {
    "signal": GENES[:16],
    "overlap": GENES[12:40],
    "null": GENES[40:70],
    "=tiny": [*GENES[70:73], "unmeasured"],
}


def write_gene_sets(path, gene_sets=GENE_SETS):
    path.write_text("".join("\t".join([name, "", *genes]) + "\n" for name, genes in gene_sets.items()))
    return path


def compute_expected_scores(values, training_values=None, gene_sets=GENE_SETS):
    """Return the mean z-score of each set's measured genes, scaled to a variance of 1 in `training_values`."""
    training_values = values if training_values is None else training_values

    def average_members(table):
        z_scores = (table - training_values.mean()) / training_values.std(ddof=0)
        return pd.DataFrame({name: z_scores.filter(genes).mean(axis=1) for name, genes in sorted(gene_sets.items())})

    return average_members(values) / average_members(training_values).std(ddof=0)
