"""Settings that may be a range, from which each episode draws its own."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from formulasmith.errors import FormulasmithError, require_between


def _read_span(value: Any) -> Any:
    if isinstance(value, str):
        plain = re.sub(r"(?<=\d)[,_](?=\d{3}\b)", "", value)
        match = re.fullmatch(
            r"\s*(-?\d{1,12}(?:e\d)?)\s*(?:(?:-|–|\.\.|:|to)\s*(\d{1,12}(?:e\d)?)\s*)?", plain
        )
        if match is None:
            raise FormulasmithError(f"{value[:40]!r} is not a whole number, or a range such as 2-10.")
        return int(float(match[1])), int(float(match[2] or match[1]))
    return value if isinstance(value, list | tuple) else (value, value)


Span = Annotated[tuple[int, int], BeforeValidator(_read_span)]


def require_span(name: str, span: tuple[float, float], low: float, high: float) -> None:
    for end in span:
        require_between(name, end, low, high)
    if span[0] > span[1]:
        raise FormulasmithError(f"The range of {name} must have its lower end first.")


def span_text(span: tuple[int, int]) -> str:
    return f"{span[0]:,}" if span[0] == span[1] else f"{span[0]:,} to {span[1]:,}"
