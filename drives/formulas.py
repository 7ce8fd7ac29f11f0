"""Keeps text in a CSV from running as a spreadsheet formula, in a way that reading undoes."""

import pyarrow as pa
import pyarrow.compute as pc

# Spreadsheets run a cell that starts like this, and show it as text behind an apostrophe.
_FORMULA_START = "'*(?:[\\t\\r\\n]| *[=+\\-@\uff1d\uff0b\uff0d\uff20])"
_NUMBER = r"^[+\-]\d*[.,]?\d+([eE][+\-]?\d+)?$"
# Ids such as `-x3Fq` can call nothing, and other programs need them as they are.
_HARMLESS_ID = r"^[+\-@][\w.,/@\-]*$"
_EXCEL_TEXT = r'^="([^"]*)"$'


def guarded(text: pa.ChunkedArray, *, holds_ids: bool = False) -> pa.ChunkedArray:
    risky = pc.match_substring_regex(text, f"^{_FORMULA_START}")
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _HARMLESS_ID if holds_ids else _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unguarded(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Also reads `="007"`, with which exports keep Excel from making a number of an id."""
    for start, pattern in (('="', _EXCEL_TEXT), ("'", f"^'({_FORMULA_START})")):
        if pc.any(pc.starts_with(text, start)).as_py():
            text = pc.replace_substring_regex(text, pattern, r"\1")
    return text
