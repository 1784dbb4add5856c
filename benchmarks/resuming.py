"""Kill a study at 20 random moments, resume it, and compare its tables with those of an uninterrupted run."""

import os
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from studies import build_run_command


def count_cached_fits(output_directory):
    return len(list(output_directory.glob(".fits/[!.]*")))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        reference_directory = Path(directory, "uninterrupted")
        resumed_directory = Path(directory, "interrupted")
        rng = random.Random(0)
        fit_counts = []
        command = [*build_run_command("ibd_prism"), "--repeats=8", "--folds=5", "--overwrite", "--out"]
        subprocess.run([*command, reference_directory], check=True, capture_output=True)
        for _ in range(20):
            with subprocess.Popen(
                [*command, resumed_directory],
                start_new_session=True,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            ) as process:
                # Wait until it caches a fit, since most of a short run is start-up.
                initial_fit_count = count_cached_fits(resumed_directory)
                while process.poll() is None and count_cached_fits(resumed_directory) == initial_fit_count:
                    time.sleep(0.02)
                time.sleep(rng.uniform(0, 0.5))
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    fit_counts.append(count_cached_fits(resumed_directory))
        subprocess.run([*command, resumed_directory], check=True, capture_output=True)
        is_identical = {
            path.name: path.read_bytes() == (resumed_directory / path.name).read_bytes()
            for path in reference_directory.glob("*.csv")
        }
        print(f"Killed {len(fit_counts)} times, with {fit_counts} fits kept.")
        print(f"{sum(is_identical.values())} of {len(is_identical)} tables are identical.")
