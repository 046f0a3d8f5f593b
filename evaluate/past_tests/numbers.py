"""Numbers as spreadsheets write them, under a stated decimal mark."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from formulasmith.formulas.interpreter import Array

MARKS = (".", ",")
_WORDS = {"true": 1.0, "yes": 1.0, "y": 1.0, "t": 1.0, "false": 0.0, "no": 0.0, "n": 0.0, "f": 0.0}
_GAPS = "'’ _\u00a0\u202f\u2009"
_DECORATION = "$€£¥' \t\u00a0\u202f"


def _pattern(mark: str) -> re.Pattern[str]:
    group = f"[{_GAPS}{',' if mark == '.' else '.'}]"
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}|[0-9]*)"
    return re.compile(rf"[-+]?{whole}(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?")


_PATTERNS = {mark: _pattern(mark) for mark in MARKS}
_PLAIN = {mark: str.maketrans(mark, ".", _GAPS + ".,".replace(mark, "")) for mark in MARKS}
_SIMPLE = {mark: re.compile(rf"[-0-9eE{mark}\n]*") for mark in MARKS}


def _read_one(text: str, mark: str) -> float:
    text = unicodedata.normalize("NFKC", text).strip(_DECORATION).replace("−", "-")
    try:
        return (
            float(text.translate(_PLAIN[mark])) if _PATTERNS[mark].fullmatch(text) else _WORDS[text.lower()]
        )
    except (KeyError, ValueError):
        return np.nan


def read_numbers(cells: Sequence[str], mark: str) -> Array:
    """NaN stands for a cell that is no number."""
    joined = "\n".join(cells)
    if _SIMPLE[mark].fullmatch(joined) and joined.count("\n") == len(cells) - 1:
        try:
            return np.array(joined.replace(mark, ".").split("\n"), float)
        except ValueError:
            pass  # the careful way finds which cell it was
    values = {cell: _read_one(cell, mark) for cell in set(cells)}
    return np.fromiter(map(values.__getitem__, cells), float, len(cells))
