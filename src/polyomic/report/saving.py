"""Saving in two transactions, so that the tables and models survive the failure of a page or figure."""

from collections.abc import Callable, Collection, Generator, Mapping
from contextlib import contextmanager
from pathlib import Path

from polyomic.exceptions import InputError, ReportError, format_exception
from polyomic.findings.output_directory import OutputDirectory
from polyomic.formatting import format_list

type PageWriter = Callable[[Path], None]

WORKBOOK_FILE = "supplementary_tables.xlsx"


@contextmanager
def stage_before_pages(
    output_directory: OutputDirectory, outdated: Collection[str], page_writers: Mapping[str, PageWriter]
) -> Generator[Path]:
    """Yield a staging directory for tables and models, commit it, and only then write the pages.

    `page_writers` maps the name of each page or export to a function that writes it into a given directory. The first
    commit removes their earlier versions, and the `outdated` files. Raises ReportError after the second if any failed.
    """
    output_directory.check_writable(page_writers)
    with output_directory.stage_files(outdated, superseded=page_writers, is_final=False) as stage:
        yield stage
    errors: dict[str, Exception] = {}
    try:
        with output_directory.stage_files() as stage:
            for name, write_page in page_writers.items():
                try:
                    write_page(stage)
                except OSError:
                    raise  # a file may be incomplete, so the staging directory is discarded
                except Exception as error:
                    errors[name] = error
    except InputError as error:
        errors = dict.fromkeys(page_writers, error)
        output_directory.mark_finished()
    if errors:
        first_error = next(iter(errors.values()))
        message = (
            f"Could not write {format_list(errors)} ({format_exception(first_error)}). "
            f"The tables and any models are saved in {output_directory.path}."
        )
        if errors.keys() & {"report.html", WORKBOOK_FILE} and output_directory.command != "predict":
            message += " `polyomic report` on that directory tries the report again, without fitting."
        raise ReportError(message) from first_error
