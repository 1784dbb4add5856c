"""Rendering the pages, and serving their stylesheets and script."""

import base64
import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, RedirectResponse, Response

from polyomic import report, setting_syntax
from polyomic.app import labels
from polyomic.app.choices import format_setting_part, list_choices
from polyomic.app.context import AppContext
from polyomic.app.message_parts import encode_message
from polyomic.app.settings import Settings
from polyomic.app.studies import Study
from polyomic.exceptions import InputError
from polyomic.formatting import format_count
from polyomic.markup import escape_control_characters

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_STATIC_FILES = {
    "page.css": Path(report.__file__).with_name("templates") / "page.css",
    "app.css": _STATIC_DIRECTORY / "app.css",
    "app.js": _STATIC_DIRECTORY / "app.js",
}

static_router = APIRouter()


def format_size(byte_count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if byte_count < 999.5:
            return f"{byte_count:.3g} {unit}"
        byte_count /= 1000
    return f"{byte_count:.3g} GB"


def _format_duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


_ENVIRONMENT = Environment(
    loader=PackageLoader("polyomic.app"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FILTERS: dict[str, Any] = {
    "count_of": format_count,
    "date": lambda timestamp: f"{datetime.fromtimestamp(timestamp):%Y-%m-%d %H:%M}" if timestamp else "",
    "duration": _format_duration,
    "json": json.dumps,
    "message_parts": encode_message,
    "setting_part": format_setting_part,
    "size": format_size,
    "svg_url": lambda svg: f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}",
}
_ENVIRONMENT.filters.update(_FILTERS)
_TESTS: dict[str, Any] = {"matching": lambda text, pattern: re.fullmatch(pattern, text) is not None}
_ENVIRONMENT.tests.update(_TESTS)


def render_page(template_name: str, status_code: int = 200, **variables: Any) -> HTMLResponse:
    defaults = {"study": None, "labels": labels, "setting_syntax": setting_syntax}
    page = _ENVIRONMENT.get_template(template_name).render(defaults | variables)
    return HTMLResponse(escape_control_characters(page), status_code)


def render_study_page(
    context: AppContext, study: Study, step: str, settings: Settings, template_name: str = "", **variables: Any
) -> HTMLResponse:
    """Render the page of `step`, whose messages name files without their directories, and offer their choices."""
    run = study.read_run()
    is_active = run is not None and run.is_active
    editable_names = context.list_editable_settings(study)
    directory_pattern = re.compile(re.escape(str(study.directory)) + r"[\\/](uploads[\\/]\w+[\\/]|(\.\.[\\/]){2})?")
    return render_page(
        template_name or f"{step}.html",
        study=study,
        step=step,
        settings=settings,
        run=run,
        is_active=is_active,
        editable_names=editable_names,
        shorten_paths=lambda text: directory_pattern.sub("", text),
        list_choices=lambda parts: [] if is_active else list(list_choices(parts, editable_names)),
        **variables,
    )


def redirect_to_step(study: Study, step: str) -> RedirectResponse:
    return RedirectResponse(f"{study.url}/{step}", 303)


def render_error_page(request: Request, error: Exception) -> Response:
    """Return the page for a refused request, or its text if a script made the request."""
    if isinstance(error, HTTPException):
        status_code, text = error.status_code, error.detail
    elif isinstance(error, InputError):
        status_code = 413 if error.code == "limit_exceeded" else 400
        text = error.message.render(lambda setting: setting_syntax.format_setting_label([setting.name]))
    else:
        status_code, text = 500, f"A file could not be read or written: {error}"
    if "text/html" not in request.headers.get("accept", ""):
        return PlainTextResponse(text.encode(errors="backslashreplace"), status_code)
    return render_page("error.html", status_code, text=text, study_id=request.path_params.get("study_id"))


@static_router.get("/static/{name}")
def get_static_file(name: str) -> Response:
    if name not in _STATIC_FILES:
        raise HTTPException(404)
    return FileResponse(_STATIC_FILES[name], headers={"Cache-Control": "no-cache"})
