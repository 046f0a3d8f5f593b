"""The one error that bad input raises, and the checks that many modules share."""

import difflib
from collections.abc import Iterable


class FormulasmithError(ValueError):
    """Bad input. The message names the cause and the remedy."""


def printable(text: str) -> str:
    """Escape line breaks and control characters, so that a user's text stays on one line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def unknown(kind: str, name: str, known: Iterable[str]) -> FormulasmithError:
    """Return the error for a name that is not among `known`. It suggests the nearest match."""
    spellings = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), spellings, n=1)
    guess = f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
    choices = f" Choose from: {', '.join(spellings.values())}." if spellings else " There are none here."
    return FormulasmithError(f"Unknown {kind} {name[:60]!r}.{guess}{choices}")


def require_choice(kind: str, name: str, known: Iterable[str]) -> None:
    options = list(known)
    if name not in options:
        raise unknown(kind, name, options)


def require_between(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise FormulasmithError(f"{name} must be between {low:,} and {high:,}, not {value:,}.")
