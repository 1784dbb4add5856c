"""The web app's response times while a study runs, and its memory during an upload. Run it on an idle machine."""

import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
from common import SHARED, print_tables

PROGRAM = Path(sys.executable).with_name("polyomic")
COHORT_NAME = "ibd_prism"
MEASURED_SECONDS = 40
UPLOAD_BYTES = 10**9


@contextmanager
def start_app():
    """Yield a new workspace, its server's process, and a client that has the token."""
    with tempfile.TemporaryDirectory() as directory:
        command = [PROGRAM, "app", directory, "--port=0", "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                url = process.stdout.readline().strip()
                origin = url.partition("/?")[0]
                with httpx.Client(base_url=origin, headers={"Origin": origin}, trust_env=False, timeout=600) as client:
                    client.get(url)
                    yield Path(directory), psutil.Process(process.pid), client
            finally:
                process.terminate()


def create_study(client):
    return client.post("/studies").headers["location"].removesuffix("/files")


def measure_latency():
    """Request each page in turn while the default models are cross-validated, with a worker on every core."""
    with start_app() as (directory, server, client):
        shutil.copytree(SHARED / "cohorts" / COHORT_NAME, directory / COHORT_NAME)
        url = create_study(client)
        paths = [f"{COHORT_NAME}/{path.name}" for path in (directory / COHORT_NAME).iterdir()]
        client.post(f"{url}/browse", data={"path": paths})
        client.post(f"{url}/question", data={"fields": ["outcome", "repeats"], "outcome": "label", "repeats": 50})
        pages = {"studies": "/"} | {step: f"{url}/{step}" for step in ("files", "question", "check", "results")}
        while any("data-waiting" in client.get(page).text for page in pages.values()):
            time.sleep(1)
        client.post(f"{url}/run")
        while "Cross-validation" not in (text := client.get(pages["results"]).text):
            assert "data-waiting" in text, "The study has failed."
            time.sleep(1)
        milliseconds = defaultdict(list)
        start_cpu_seconds, deadline = sum(server.cpu_times()[:2]), time.monotonic() + MEASURED_SECONDS
        while time.monotonic() < deadline and "data-waiting" in client.get(pages["results"]).text:
            for name, page in pages.items():
                milliseconds[name].append(1000 * client.get(page).raise_for_status().elapsed.total_seconds())
                time.sleep(0.1)
        request_count = (len(pages) + 1) * len(milliseconds["results"])
        cpu_milliseconds = 1000 * (sum(server.cpu_times()[:2]) - start_cpu_seconds) / request_count
    print(f"The server's CPU time is {cpu_milliseconds:.0f} ms a request.")
    rows = {name: [len(times), *np.percentile(times, [50, 95, 100]).round()] for name, times in milliseconds.items()}
    return pd.DataFrame(rows, ["requests", "median, ms", "95th percentile, ms", "maximum, ms"]).T.astype(int)


def measure_upload():
    """Sample the server's resident memory every 20 ms while it receives a table."""

    def iter_body():
        yield b'--boundary\r\nContent-Disposition: form-data; name="files"; filename="large.csv"\r\n\r\n'
        for _ in range(UPLOAD_BYTES // 10**6):
            yield b"1.25,2.5\r\n" * 10**5
        yield b"\r\n--boundary--\r\n"

    with start_app() as (directory, server, client):
        url = create_study(client)
        resident_bytes, finished = [server.memory_info().rss], threading.Event()

        def sample_memory():
            while not finished.wait(0.02):
                resident_bytes.append(server.memory_info().rss)

        threading.Thread(target=sample_memory, daemon=True).start()
        headers = {"Content-Type": "multipart/form-data; boundary=boundary"}
        response = client.post(f"{url}/uploads", content=iter_body(), headers=headers)
        finished.set()
        assert next(directory.rglob("large.csv")).stat().st_size == UPLOAD_BYTES
    row = {
        "seconds": f"{response.elapsed.total_seconds():.0f}",
        "memory before, MB": f"{resident_bytes[0] / 1e6:.0f}",
        "added at the peak, MB": f"{(max(resident_bytes) - resident_bytes[0]) / 1e6:.0f}",
    }
    return pd.DataFrame({"1 GB": row}).T


if __name__ == "__main__":
    print_tables(latency=measure_latency, upload=measure_upload)
