"""The speed of reading against pandas, and the time and memory of reading very large tables."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
from common import print_tables

import polyomic as po

READ_SCRIPT = """
import sys, time
from pathlib import Path
from polyomic import read_cohort
start, processor_start = time.perf_counter(), time.process_time()
shape = read_cohort({"v": sys.argv[1]}, sys.argv[2], outcome="y").shape
peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
print(*shape, time.perf_counter() - start, time.process_time() - processor_start, peak.split()[1])
"""
OLINK_HEADER = (
    "SampleID;Index;OlinkID;UniProt;Assay;MissingFreq;Panel;Panel_Lot_Nr;PlateID;QC_Warning;LOD;NPX;Normalization\n"
)
OLINK_ROW = (
    "{sample};{index};OID{assay:05};P{assay:05};GENE{assay};0.0147;Cardiometabolic_II;B04414;"
    "Project_plate_{plate};PASS;-1.2034;{value:.4f};Intensity\n"
)


def measure_minimum_seconds(*functions):
    """Return each function's minimum wall and processor seconds over seven rounds, interleaved to equalise load."""
    timings = np.empty((7, len(functions), 2))
    for round_timings in timings:
        for timing, function in zip(round_timings, functions, strict=True):
            start = np.array([time.perf_counter(), time.process_time()])
            function()
            timing[:] = [time.perf_counter(), time.process_time()] - start
    return timings.min(axis=0)


def time_against_pandas():
    rng = np.random.default_rng(0)
    tables = {
        "1,000 × 100": rng.normal(size=(1000, 100)).round(4),
        "10,000 × 300": rng.normal(size=(10_000, 300)).round(4),
        "30,000 × 250 counts": rng.negative_binomial(1, 0.01, (30_000, 250)),
        "4,000 × 300, all digits": rng.normal(size=(4000, 300)),
    }
    results = {}
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "view.csv")
        for name, values in tables.items():
            table = pd.DataFrame(values).add_prefix("gene", axis=0).add_prefix("s", axis=1)
            for axis, oriented_table in {"columns": table, "rows": table.T}.items():
                oriented_table.to_csv(path)
                seconds, pandas_seconds = measure_minimum_seconds(
                    partial(po.read_view, path), partial(pd.read_csv, path, index_col=0)
                )
                results[f"{name}, samples in {axis}"] = {
                    "MB": f"{path.stat().st_size / 1e6:.1f}",
                    "ms more": f"{1000 * (seconds[0] - pandas_seconds[0]):.0f}",
                    "wall time over pandas'": f"{seconds[0] / pandas_seconds[0]:.2f}",
                    "processor time over pandas'": f"{seconds[1] / pandas_seconds[1]:.2f}",
                }
    return pd.DataFrame(results).T


def write_matrix(path, rows, columns):
    rng = np.random.default_rng(0)
    row_texts = ["\t".join(map("{:.4f}".format, rng.random(len(columns)).tolist())) for _ in range(3)]
    with path.open("w") as file:
        print("id", *columns, sep="\t", file=file)
        file.writelines(f"{name}\t{row_texts[index % 3]}\n" for index, name in enumerate(rows))


def write_olink(path, sample_ids, n_assays):
    rng = np.random.default_rng(0)
    csv_path = path.with_suffix(".csv")
    with csv_path.open("w") as file:
        file.write(OLINK_HEADER)
        for index, name in enumerate(sample_ids):
            values = enumerate(rng.normal(size=n_assays).tolist())
            file.writelines(
                OLINK_ROW.format(sample=name, index=index, assay=assay, plate=index // 88, value=value)
                for assay, value in values
            )
    if path != csv_path:
        batches = pyarrow.csv.open_csv(csv_path, parse_options=pyarrow.csv.ParseOptions(delimiter=";"))
        with pyarrow.parquet.ParquetWriter(path, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)


def measure_large_files():
    sample_ids = [f"s{index}" for index in range(2000)]
    probes = [f"cg{index:08d}" for index in range(900_000)]
    files = {
        "200 × 900,000, samples in columns": ("view.tsv", write_matrix, probes, sample_ids[:200]),
        "200 × 900,000, samples in rows": ("view.tsv", write_matrix, sample_ids[:200], probes),
        "Olink, 10 million rows, CSV": ("view.csv", write_olink, sample_ids, 5000),
        "Olink, 10 million rows, Parquet": ("view.parquet", write_olink, sample_ids, 5000),
    }
    results = {}
    for name, (file, write_file, *arguments) in files.items():
        with tempfile.TemporaryDirectory() as directory:
            view_path, samples_path = Path(directory, file), Path(directory, "samples.csv")
            pd.DataFrame({"y": np.arange(len(sample_ids)) % 2}, sample_ids).to_csv(samples_path)
            write_file(view_path, *arguments)
            output = subprocess.check_output([sys.executable, "-c", READ_SCRIPT, view_path, samples_path]).split()
            n_samples, n_features, wall_seconds, processor_seconds, peak_kib = map(float, output)
            results[name] = {
                "MB": f"{view_path.stat().st_size / 1e6:,.0f}",
                "values": f"{n_samples * n_features:,.0f}",
                "seconds": f"{wall_seconds:.1f}",
                "processor seconds": f"{processor_seconds:.1f}",
                "peak GB": f"{peak_kib * 1024 / 1e9:.2f}",
            }
    return pd.DataFrame(results).T


if __name__ == "__main__":
    print_tables(beside_pandas=time_against_pandas, very_large=measure_large_files)
