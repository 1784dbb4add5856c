"""The demonstration study, which reads a simulated cohort from files as a user's study would."""

from pathlib import Path

from polyomic.data.simulate import simulate
from polyomic.events import StudyMonitor
from polyomic.findings.output_directory import OutputDirectory
from polyomic.study.config import make_study_config
from polyomic.study.demo_cohort import build_demo_settings, write_demo_files
from polyomic.study.inputs import read_study_cohort
from polyomic.study.result import Result, check_result_directory
from polyomic.study.warm_up import warm_up_workers
from polyomic.study.workflow import run_study


def run_demo(directory: Path, *, seed: int, jobs: int | None, overwrite: bool, monitor: StudyMonitor) -> Result:
    """Write a simulated cohort's files, its true markers and the result of its study to `directory`."""
    simulation = simulate(random_state=seed)
    config = make_study_config(build_demo_settings(simulation, directory) | {"seed": seed, "jobs": jobs})
    check_result_directory(directory, config, "run", overwrite=overwrite)
    with warm_up_workers(config):
        with OutputDirectory(directory, "demo", overwrite).stage_files() as staging_directory:
            write_demo_files(simulation, staging_directory)
        result = run_study(read_study_cohort(config), config, monitor=monitor)
    result.save(directory, overwrite=overwrite)
    return result
