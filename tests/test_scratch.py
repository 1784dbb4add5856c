"""Staging directories, and the removal of abandoned ones."""

import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from polyomic.findings.output_directory import OutputDirectory
from polyomic.scratch import remove_abandoned_staging, reserve_staging_path
from tests.study.helpers import list_file_names

STAGING_SCRIPT = """
import sys
from pathlib import Path
from polyomic.findings.output_directory import OutputDirectory

with OutputDirectory(Path(sys.argv[1]), "run", False).stage_files() as stage:
    (stage / "scores.csv").touch()
    print(stage, flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("is_existing", [False, True])
def test_output_directory_removes_staging_of_killed_process_only(tmp_path, is_existing):
    output_directory = tmp_path / "out"
    if is_existing:
        output_directory.mkdir()
    destination = OutputDirectory(output_directory, "run", False)
    command = [sys.executable, "-c", STAGING_SCRIPT, output_directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        stage = Path(process.stdout.readline().strip())
        destination.check_writable([])
        assert (stage / "scores.csv").exists()
        process.send_signal(signal.SIGKILL)
    destination.check_writable([])
    assert list(tmp_path.rglob("*")) == ([output_directory] if is_existing else [])


def test_remove_abandoned_staging_removes_leftovers_of_release_0_2_but_no_user_file(tmp_path):
    user_files = {".polyomic-settings/notes.txt", ".polyomic-notes", "draft.partial"}
    for name in (*user_files, ".polyomic-k3_x9abc/stage/scores.csv", f".{'0a' * 16}.partial"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    remove_abandoned_staging(tmp_path)
    assert list_file_names(tmp_path) == user_files


def test_reserve_staging_path_survives_concurrent_removal(tmp_path):
    stop_event = threading.Event()

    def remove_repeatedly():
        while not stop_event.is_set():
            remove_abandoned_staging(tmp_path)

    thread = threading.Thread(target=remove_repeatedly)
    thread.start()
    try:
        for _ in range(30):
            with reserve_staging_path(tmp_path) as path:
                path.touch()
                remove_abandoned_staging(tmp_path)
                assert path.exists()
    finally:
        stop_event.set()
        thread.join()
