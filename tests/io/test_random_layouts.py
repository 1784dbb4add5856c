"""A cohort in a randomly drawn layout is read correctly, or rejected with a message that names the ambiguity."""

import csv
import re
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyomic as po

AMBIGUITY_PATTERN = re.compile(
    "look like the sample IDs|sample IDs may be in|may mark thousands|seems to have no header"
)

SAMPLE_NAME_GENERATORS = [
    lambda rng, n: np.arange(1, n + 1),
    lambda rng, n: rng.choice(2 * n, n, replace=False) + 1,
    lambda rng, n: rng.choice(9000, n, replace=False) + 1000,
    lambda rng, n: [f"{number:03}" for number in range(1, n + 1)],
    lambda rng, n: [f"S{number}" for number in range(n)],
    lambda rng, n: [f"{rng.choice(['chronic', 'start', 'control', 'Length'])}_{number}" for number in range(n)],
    lambda rng, n: [f"TCGA-AB-{number:04}-01A" for number in range(n)],
    lambda rng, n: [f"née {number}, b" for number in range(n)],
]

FEATURE_NAME_GENERATORS = [
    lambda rng, n: np.arange(1, n + 1),
    lambda rng, n: rng.choice(5000, n, replace=False) + 1,
    lambda rng, n: [f"{50 + 1.37 * number:.2f}" for number in range(n)],
    lambda rng, n: [f"gene{number}" for number in range(n)],
    lambda rng, n: [f"chr1:{number}00" for number in range(n)],
    lambda rng, n: [f"entrez_{number}" for number in range(n)],
    lambda rng, n: [f"k__A;p__B{number};c__C" for number in range(n)],
    lambda rng, n: [f"{number},6-di methyl" for number in range(n)],
]


def draw_choice(rng, *choices):
    return choices[rng.integers(len(choices))]


def simulate_tables(rng):
    n_samples, n_features = rng.integers(6, 25, 2)
    ids = list(map(str, draw_choice(rng, *SAMPLE_NAME_GENERATORS)(rng, n_samples)))
    features = list(map(str, draw_choice(rng, *FEATURE_NAME_GENERATORS)(rng, n_features)))
    normal = rng.normal(size=(n_samples, n_features))
    values = draw_choice(
        rng, normal.round(3), np.exp(normal + 7).round(), np.exp(normal + 2).round(), (12 + normal).round(3)
    )
    values[rng.random(values.shape) < draw_choice(rng, 0, 0.05)] = np.nan
    fields = {"outcome": rng.permutation(np.resize(["ill", "well"], n_samples)), "age": rng.integers(5, 90, n_samples)}
    samples = pd.DataFrame(fields | {"visit order": rng.permutation(n_samples) + 1}, ids)
    return pd.DataFrame(values, ids, features), samples


def format_rows(rng, table, index_name, format_cell):
    """Return the header and shuffled rows, with the index first or last, and sometimes with row numbers."""
    table = table.iloc[rng.permutation(len(table))]
    rows = [[index_name, *table.columns], *([name, *map(format_cell, cells)] for name, *cells in table.itertuples())]
    if index_name and rng.random() < 0.2:
        rows = [[*row[1:], row[0]] for row in rows]
    if index_name and rng.random() < 0.4:
        first_row_number = draw_choice(rng, 0, 1)
        rows = [[number + first_row_number - 1 if number else "", *row] for number, row in enumerate(rows)]
    return rows


def write_cohort(rng, directory, view, samples):
    """Write both tables in a random layout, and return the keywords of `read_cohort` that specify it."""
    delimiter = draw_choice(rng, "\t", ",", ";")
    decimal, thousands = draw_choice(rng, (".", ""), (".", ""), (",", ""), (".", ","), (",", "."))
    missing_token = draw_choice(rng, "", "NA", "NaN")
    options = {"delimiter": delimiter, "quoting": draw_choice(rng, csv.QUOTE_MINIMAL, csv.QUOTE_ALL)}
    encoding = draw_choice(rng, "utf-8", "utf-8-sig", "utf-16", "cp1252")

    def format_cell(cell):
        if isinstance(cell, str):
            return cell
        separators = str.maketrans({",": thousands if delimiter != "," or thousands == "," else "", ".": decimal})
        return missing_token if np.isnan(cell) else f"{cell:,.{0 if cell % 1 == 0 else 3}f}".translate(separators)

    def write_file(name, rows):
        with (directory / name).open("w", encoding=encoding, newline="") as file:
            csv.writer(file, **options).writerows(rows)

    id_name = draw_choice(rng, "id", "Sample ID", "patient", "Proband", "")
    write_file("samples.csv", format_rows(rng, samples, id_name, format_cell))
    layout = {"decimal": decimal}
    match draw_choice(rng, "rows", "rows", "columns", "columns", "long"):
        case "rows":
            clinical_fields = samples[draw_choice(rng, [], [], ["age"], ["outcome", "age"])]
            rows = format_rows(rng, clinical_fields.join(view), id_name, format_cell)
            layout["sample"] = id_name
        case "columns":
            table = view.T
            if rng.random() < 0.4:
                table.insert(draw_choice(rng, 0, len(view)), "type", np.resize(["coding", "other"], len(table)))
            if rng.random() < 0.2:
                table.insert(0, "Length", rng.integers(200, 900, len(table)))
            layout["feature"] = draw_choice(rng, "gene", "ID", "Name", "")
            rows = format_rows(rng, table, layout["feature"], format_cell)
            if rng.random() < 0.2:
                rows.insert(1, ["count" if name in view.index else "unit" for name in rows[0]])
        case _:
            pairs = view.stack().sample(frac=1, random_state=rng)
            rows = [["sample", "feature", "value"], *([*pair, format_cell(value)] for pair, value in pairs.items())]
    preamble = draw_choice(rng, [], [], [["My study, part 2"]], [["# made by a program"]])
    write_file("view.csv", preamble + rows)
    return {"id": id_name, "layouts": {"v": layout | {"header": len(preamble) + 1}}}


def check_random_layout(seed, directory):
    """Assert that the cohort is recovered, with explicit options if necessary. Return "read" or the ambiguity."""
    rng = np.random.default_rng(seed)
    view, samples = simulate_tables(rng)
    explicit_options = write_cohort(rng, directory, view, samples)
    read_cohort = partial(po.read_cohort, {"v": directory / "view.csv"}, directory / "samples.csv", outcome="outcome")
    try:
        cohort = read_cohort()
        result = "read"
    except po.InputError as error:
        ambiguity = AMBIGUITY_PATTERN.search(str(error))
        if ambiguity is None:
            raise
        cohort = read_cohort(**explicit_options)
        result = ambiguity[0]
    actual = cohort.frame("v")
    assert (set(actual.index), set(actual.columns)) == (set(view.index), set(view.columns)), f"seed {seed}"
    assert_allclose(actual, view.loc[actual.index, actual.columns], rtol=1e-6, err_msg=f"seed {seed}")
    assert cohort.y.tolist() == samples["outcome"][actual.index].tolist(), f"seed {seed}"
    return result


@pytest.mark.slow
def test_read_cohort_recovers_random_layout_or_names_ambiguity(tmp_path):
    results = Counter(check_random_layout(seed, tmp_path) for seed in range(120))
    assert results["read"] > 70
