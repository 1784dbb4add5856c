"""Stopping a worker together with the processes that it started."""

import os
import signal
import subprocess
import sys
from contextlib import suppress


def terminate_process_group(leader_pid: int) -> None:
    """Stop the process `leader_pid`, which started a session, and its descendants.

    SIGTERM ends them at once, except joblib's resource tracker, which then removes their semaphores and exits.
    """
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(leader_pid)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS raises the latter for a group of zombies
            os.killpg(leader_pid, signal.SIGTERM)
