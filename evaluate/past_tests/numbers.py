"""Numbers as spreadsheets write them, under a stated decimal mark."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from formulasmith.formulas.interpreter import Array

MARKS = (".", ",")
_WORDS = {"true": 1.0, "yes": 1.0, "y": 1.0, "t": 1.0, "false": 0.0, "no": 0.0, "n": 0.0, "f": 0.0}
NOTHING = ("", "NULL", "null", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "None", "\\N")
_GAPS = "'’ _\u00a0\u202f\u2009"
_CURRENCY = re.compile(r"\s*(?:(?:US|R)?\$|[€£¥₹₩]|USD|EUR|GBP|CHF)\s*")


def _pattern(mark: str) -> re.Pattern[str]:
    group = f"[{_GAPS}{',' if mark == '.' else '.'}]"
    grouped = rf"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    fraction = rf"(?:[{mark}][0-9]*)?"
    return re.compile(rf"[-+]?(?:(?:{grouped}){fraction}|[0-9]*{fraction}(?:[eE][-+]?[0-9]+)?)")


_PATTERNS = {mark: _pattern(mark) for mark in MARKS}
_PLAIN = {mark: str.maketrans(mark, ".", _GAPS + ".,".replace(mark, "")) for mark in MARKS}


def read_number(text: str, mark: str) -> float:
    """The number in a cell under the decimal mark `mark`, or NaN if it holds none.

    Accounting forms are read too: (5.00) and 5.00- are negative, and "$ -" is 0.
    """
    if _CURRENCY.search(text) and _CURRENCY.sub("", text).strip() in ("-", "–"):
        return 0.0
    text = _CURRENCY.sub("", unicodedata.normalize("NFKC", text)).strip("'\" \t").replace("−", "-")
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text)
    try:
        return (
            float(text.translate(_PLAIN[mark])) if _PATTERNS[mark].fullmatch(text) else _WORDS[text.lower()]
        )
    except KeyError, ValueError:
        return np.nan


def by_value(column: Any, function: Callable[[Any], Any], dtype: Any) -> Array:
    """Map `function` over an Arrow column, calling it only on each chunk's distinct values, which are usually few.

    Integers are returned in the narrowest type that holds them.
    """
    chunks = [*map(encode, getattr(column, "chunks", [column]))]
    tables = [np.asarray(function(chunk.dictionary), dtype) for chunk in chunks]
    if dtype is int:
        dtype = np.min_scalar_type(-1 - max(int(table.max(initial=0)) for table in tables))
    results, start = np.empty(len(column), dtype), 0
    for chunk, table in zip(chunks, tables, strict=True):
        np.take(table.astype(dtype), chunk.indices, out=results[start : start + len(chunk)], mode="clip")
        start += len(chunk)
    return results


def encode(chunk: Any) -> Any:
    return chunk if pa.types.is_dictionary(chunk.type) else chunk.dictionary_encode(null_encoding="encode")


def read_numbers(column: Any, mark: str, percent: bool = False) -> Array:
    """A column's numbers, with NaN for cells that hold none. With `percent`, a trailing percent sign is ignored."""

    def read(cells: Any) -> Any:
        if not pa.types.is_string(cells.type):
            return cells.to_numpy(zero_copy_only=False)
        cells = pc.utf8_rtrim(cells, "% ") if percent else cells
        is_plain = pc.match_substring_regex(cells, rf"^-?[0-9]+([{mark}][0-9]+)?([eE][-+]?[0-9]{{1,2}})?$")
        values, plain = np.empty(len(cells)), np.asarray(is_plain)
        values[plain] = pc.replace_substring(cells.filter(is_plain), mark, ".").cast(pa.float64())
        values[~plain] = [read_number(text, mark) for text in cells.filter(pc.invert(is_plain)).to_pylist()]
        return values

    return by_value(column, read, float)


def blank(column: Any) -> Array:
    """A mask of the cells that are empty, or hold a word for a missing value such as NULL."""

    def test(cells: Any) -> Any:
        if pa.types.is_string(cells.type):
            return pc.is_in(pc.ascii_trim_whitespace(cells), pa.array(NOTHING))
        return cells.is_null()

    return by_value(column, test, bool)


def holds_text(column: Any, text: str) -> Array:
    def test(cells: Any) -> Any:
        return pc.match_substring(cells, text) if pa.types.is_string(cells.type) else np.zeros(len(cells))

    return by_value(column, test, bool)


def rounding_step(values: Array) -> float:
    """The power of ten, at most 1, that the values were rounded to, or 0 if they seem unrounded."""
    known = values[np.isfinite(values)][:10_000]
    for step in 10.0 ** -np.arange(12):
        if np.allclose(known / step, np.round(known / step), rtol=1e-13, atol=1e-9):
            return float(step)
    return 0.0
