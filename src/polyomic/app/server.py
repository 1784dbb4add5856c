"""Starting the server on a workspace."""

import secrets
import socket
import threading
import webbrowser
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from filelock import FileLock, Timeout
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from polyomic.app.context import AppContext
from polyomic.app.guards import GuardMiddleware
from polyomic.app.pages import check, files, home, question, results
from polyomic.app.rendering import render_error_page, static_router
from polyomic.app.scheduler import Scheduler
from polyomic.app.settings import CommandLine
from polyomic.app.workspace import Workspace, join_without_links
from polyomic.exceptions import InputError
from polyomic.messages import Setting
from polyomic.scratch import remove_abandoned_staging

_LOOPBACK_ADDRESS = "127.0.0.1"
#: A fixed port keeps a bookmark or an SSH tunnel valid. It has no other meaning.
_DEFAULT_PORT = 8750
#: An unfinished upload or download delays the shutdown by this much.
_SHUTDOWN_TIMEOUT_SECONDS = 2


def serve_workspace(
    directory: Path, port: int | None, command_line: CommandLine, announce_url: Callable[[str], None], *, browser: bool
) -> None:
    """Serve `directory` until the process is interrupted. Without `port`, take the default or else any free one."""
    workspace = Workspace(directory.resolve())
    try:
        workspace.state_directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(join_without_links(workspace.state_directory, "lock"), timeout=0)
        lock.acquire()
    except Timeout as error:
        message = f"Another polyomic app uses {workspace.root}. Use the address that it printed, or stop it."
        raise InputError(message, code="output_conflict") from error
    except OSError as error:
        message = f"Cannot write to {workspace.root}: {error.strerror}. Choose another directory."
        raise InputError(message, code="output_conflict") from error
    try:
        with _open_socket(port) as listener, suppress(KeyboardInterrupt):
            remove_abandoned_staging(workspace.state_directory)
            token = secrets.token_urlsafe(32)
            url = f"http://{_LOOPBACK_ADDRESS}:{listener.getsockname()[1]}/?token={token}"
            config = uvicorn.Config(
                GuardMiddleware(_build_app(workspace, command_line), token),
                log_level="warning",
                access_log=False,  # it would record the token
                proxy_headers=False,
                server_header=False,
                ws="none",
                timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
            )
            announce_url(url)
            if browser:
                threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
            uvicorn.Server(config).run([listener])
    finally:
        lock.release()


def _build_app(workspace: Workspace, command_line: CommandLine) -> FastAPI:
    @asynccontextmanager
    async def run_scheduler(app: FastAPI) -> AsyncGenerator[None]:
        scheduler = Scheduler(workspace)
        app.state.context = AppContext(workspace, scheduler, command_line)
        try:
            scheduler.resume_runs()
            yield
        finally:
            await run_in_threadpool(scheduler.close)

    app = FastAPI(lifespan=run_scheduler, openapi_url=None)
    for router in (static_router, home.router, files.router, question.router, check.router, results.router):
        app.include_router(router)
    for error_class in (InputError, HTTPException, OSError):
        app.add_exception_handler(error_class, render_error_page)
    return app


def _open_socket(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK_ADDRESS, _DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _open_socket(0)
        raise InputError(
            t"Cannot listen on port {port}, which is in use or reserved. Give another, or {Setting('port', 0)} for "
            t"any free one.",
            code="invalid_setting",
        ) from error
