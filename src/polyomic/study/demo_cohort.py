"""The files and settings of the demonstration study. This module imports no model."""

from pathlib import Path
from typing import Any

from polyomic.data.simulate import Simulation
from polyomic.findings.csv_tables import write_result_table


def build_demo_settings(simulation: Simulation, directory: Path) -> dict[str, Any]:
    """Return the settings of a study of the files that `write_demo_files` writes to `directory`."""
    return {
        "views": {name: (directory / f"{name}.csv").as_posix() for name in simulation.views},
        "samples": (directory / "samples.csv").as_posix(),
        "outcome": "label",
        "positive": "case",
        "covariates": ["age", "sex"],
    }


def write_demo_files(simulation: Simulation, directory: Path) -> None:
    """Write the views, the sample table and the true markers of `simulation` as CSV files."""
    for name, view in simulation.views.items():
        write_result_table(view.T.reset_index(names="feature"), directory / f"{name}.csv")
    write_result_table(simulation.samples.reset_index(), directory / "samples.csv")
    write_result_table(simulation.markers, directory / "true_markers.csv")
