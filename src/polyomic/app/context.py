"""What the pages share, and the parameters that FastAPI injects into them."""

import threading
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from starlette.datastructures import FormData

from polyomic.app.scheduler import Scheduler
from polyomic.app.settings import CommandLine, Settings, list_editable_settings
from polyomic.app.studies import Study, find_study
from polyomic.app.workspace import Workspace

#: Above the largest form: six lists of `MAX_LISTED_NAMES` columns, and five settings for each of many views.
_MAX_FORM_FIELDS = 5000


@dataclass(frozen=True)
class AppContext:
    workspace: Workspace
    scheduler: Scheduler
    command_line: CommandLine
    #: Held while a request changes a study.
    lock: threading.RLock = field(default_factory=threading.RLock)

    def list_editable_settings(self, study: Study) -> list[str]:
        return list_editable_settings(study.metadata.command, self.command_line)

    @contextmanager
    def edit_settings(self, study: Study) -> Generator[Settings]:
        """Yield the settings of `study`, and save them if the block succeeds."""
        with self.lock:
            require_inactive(study)
            settings = study.read_settings()
            yield settings
            study.write_settings(settings)
            self.scheduler.cancel_check(study)


def require_inactive(study: Study) -> None:
    run = study.read_run()
    if run is not None and run.is_active:
        raise HTTPException(409, "This study is running or queued. Cancel it first, or change a copy.")


async def _get_context(request: Request) -> AppContext:
    return request.app.state.context


def _get_study(request: Request, study_id: str) -> Study:
    study = find_study(request.app.state.context.workspace, study_id)
    if study is None:
        raise HTTPException(404, "There is no such study. It may have been deleted.")
    return study


async def _read_form(request: Request) -> FormData:
    return await request.form(max_files=0, max_fields=_MAX_FORM_FIELDS)  # a file would be spooled outside the workspace


ContextParameter = Annotated[AppContext, Depends(_get_context)]
StudyParameter = Annotated[Study, Depends(_get_study)]
FormParameter = Annotated[FormData, Depends(_read_form)]
