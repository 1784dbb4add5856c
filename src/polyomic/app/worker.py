"""A worker process: it reads requests from standard input, and writes events and outcomes to standard output."""

import json
import os
import queue
import sys
import threading
import traceback
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any

from polyomic.app.message_parts import encode_message
from polyomic.app.process_group import terminate_process_group
from polyomic.exceptions import InputError, ReportError, WorkerError, format_exception

#: Functions of a study, a callable that sends an event, and the request's arguments. Each is imported on first use.
_TASKS = {
    "preview": "polyomic.app.tasks.preview:preview_file",
    "check": "polyomic.app.tasks.check:review_study",
    "run": "polyomic.app.tasks.run:run_study_command",
}


def serve_requests() -> None:
    """Run each request, until the server closes the pipe or ends."""
    # Only these duplicates reach the server, and no child inherits them. What a library prints goes to the terminal.
    request_stream, response_stream = open(os.dup(0), "rb"), open(os.dup(1), "w", encoding="utf-8")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(request_stream, requests), daemon=True).start()

    def send_message(message: dict[str, Any]) -> None:
        print(json.dumps(message, default=str), file=response_stream, flush=True)

    # These imports are slow, so they follow the thread that ends this process with the server.
    from polyomic.app.studies import Study
    from polyomic.app.tasks.confinement import reject_external_hdf5_data
    from polyomic.app.workspace import Workspace
    from polyomic.io.containers.opener import ARCHIVE_MEMBER_CHECK

    ARCHIVE_MEMBER_CHECK.set(reject_external_hdf5_data)
    while True:
        request = requests.get()
        try:
            study = Study(Workspace(Path(request["root"])), request["study_id"])
            outcome = resolve_name(_TASKS[request["task"]])(study, send_message, **request["arguments"])
        except (InputError, ReportError, WorkerError) as error:
            outcome = {"error": encode_message(error.args[0])}
        except Exception as error:
            traceback.print_exc()
            outcome = {"error": [f"polyomic failed unexpectedly, with {format_exception(error)}"]}
        send_message({"outcome": outcome})


def _read_requests(stream: IO[bytes], requests: queue.SimpleQueue[dict[str, Any]]) -> None:
    try:
        for line in stream:
            requests.put(json.loads(line))
    finally:  # the server has ended, however it did
        terminate_process_group(os.getpid())
        os._exit(1)


if __name__ == "__main__":
    serve_requests()
