"""The command `app`, and what the web app takes from the other commands: their options' help, and their syntax."""

import re
import shlex
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from polyomic.cli.output import handle_cli_errors
from polyomic.exceptions import InputError
from polyomic.messages import Message, Setting
from polyomic.setting_syntax import OPTION_NAMES, format_option

if TYPE_CHECKING:
    from polyomic.app.settings import CommandLine

_REQUIRED_MODULES = ("fastapi", "python_multipart", "uvicorn")
_SETTING_NAMES = {option: setting for setting, option in OPTION_NAMES.items() if setting != "view_ids"}
#: The settings whose option is repeated for each item, which may then hold a comma.
_REPEATED_SETTINGS = ("patients",)


def serve_app(
    context: typer.Context,
    directory: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Holds the studies, and the files to choose from.")
    ] = Path("polyomic-workspace"),
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Default: 8750, or else any free port.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the app in the default browser.")] = True,
) -> None:
    """Do studies in a web browser. The data stay on this machine."""

    def announce_url(url: str) -> None:
        typer.echo(url)
        typer.echo(f"Studies are kept in {directory.resolve()}. Leave this window open; Ctrl+C stops the app.")

    with handle_cli_errors():
        if not all(map(find_spec, _REQUIRED_MODULES)):
            raise InputError(
                "The app needs FastAPI and uvicorn. In polyomic's checkout, run: pip install '.[app]'",
                code="missing_dependency",
            )
        from polyomic.app.server import serve_workspace

        command_line = describe_command_line(context.find_root().command)
        serve_workspace(directory, port, command_line, announce_url, browser=browser)


def describe_command_line(group: Any) -> CommandLine:
    """Return the options of the commands in Typer's `group`, by setting."""
    from polyomic.app.settings import CommandLine, Option

    options: dict[str, dict[str, Option]] = {}
    for name, command in group.commands.items():
        options[name] = {
            _get_setting_name(parameter.name): Option(parameter.metavar or "", _parse_help(parameter.help or ""))
            for parameter in command.params
        }
        if "id" in options[name]:  # the option is shared
            options[name]["view_ids"] = options[name]["id"]
    return CommandLine(options, _format_command)


def _get_setting_name(option_name: str) -> str:
    return _SETTING_NAMES.get(option_name, option_name.replace("-", "_"))


def _parse_help(text: str) -> Message:
    """Return an option's help with other options as settings, and without the advice to repeat it."""
    parts = re.split(r"--([a-z][a-z-]*)", text.replace(" Repeat it.", ""))
    return Message(*(Setting(_get_setting_name(part)) if index % 2 else part for index, part in enumerate(parts)))


def _format_command(command: str, argument: Path, settings: Mapping[str, Any]) -> str:
    options = [
        format_option(Setting(name, item))
        for name, value in settings.items()
        for item in (value if name in _REPEATED_SETTINGS else [value])
        if item is not False
    ]
    return " ".join(["polyomic", command, shlex.quote(str(argument)), *options])
