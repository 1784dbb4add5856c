"""Text that is valid in XML and HTML."""

import re

#: Characters that XML 1.0 (section 2.2) forbids or discourages. Tab, line feed and carriage return are valid.
_INVALID_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]")


def escape_control_characters(text: str) -> str:
    """Replace each invalid character in `text` with its Python escape sequence, so that names stay distinct."""
    return _INVALID_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
