"""Finding the header of a table in no known format."""

from polyomic.exceptions import InputError
from polyomic.io.sheets.dialect import make_no_table_error
from polyomic.io.sheets.sheet import Header, Row, Sheet, get_modal_cell_count


def find_header(sheet: Sheet, line_number: int | None = None) -> Header:
    """Return the header at `line_number`, or else the first row that spans the table.

    A "#" comment is the header if it directly precedes the data and is the only comment that spans the table.
    """
    rows = sheet.head_rows
    if line_number is not None:
        for row in rows:
            if row.line_number == line_number:
                return sheet.parse_header(row)
        raise InputError(
            f"In {sheet.source_name}, line {line_number} is empty or too far down to be the header.",
            code="invalid_setting",
            setting="layouts",
        )
    n_columns = get_modal_cell_count(row for row in rows if not row.is_comment)
    full_comment_indices: list[int] = []
    for index, row in enumerate(rows[:-1]):
        if not _is_full_width_row(row, n_columns):
            continue
        if not row.is_comment:
            has_commented_header = full_comment_indices == [index - 1] and row.count_cells() == n_columns
            return sheet.parse_header(rows[index - 1] if has_commented_header else row)
        if row.get_first_cell().startswith("#") and row.count_cells() == n_columns:
            full_comment_indices.append(index)
    if full_comment_indices == [len(rows) - 2] and n_columns > 1:
        return sheet.parse_header(rows[-2])
    raise make_no_table_error(sheet.source_name)


def _is_full_width_row(row: Row, n_columns: int) -> bool:
    """Return whether `row` spans the table and is at least half filled, unlike a padded title.

    It may be one cell short, since R omits the cell above the row names.
    """
    cells = row.get_stripped_cells()
    return len(cells) >= max(2, n_columns - 1) and sum(map(bool, cells[1:])) >= (len(cells) - 1) / 2
