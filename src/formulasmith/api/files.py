"""Writing output files without overwriting a user's own work."""

import contextlib
import csv
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from formulasmith.errors import FormulasmithError, require_choice


@contextlib.contextmanager
def output_file(out: str | os.PathLike[str], overwrite: bool) -> Iterator[Path]:
    """Yield the path to write to, after making its folder. Any OSError in the block becomes a FormulasmithError."""
    path = Path(out)
    try:
        if path.exists() and not overwrite:
            raise FormulasmithError(
                f"{path} already exists. Choose another name, or add --force to replace it."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path
    except OSError as error:
        raise FormulasmithError(f"Cannot write {path}: {error.strerror}.") from None


def require_picture(out: str | os.PathLike[str], overwrite: bool) -> None:
    """Check a picture's format and path, so that a mistake can be reported before a long computation."""
    require_choice("picture format", Path(out).suffix.lower(), (".png", ".svg", ".pdf"))
    with output_file(out, overwrite):
        pass


def write_csv(
    out: str | os.PathLike[str], overwrite: bool, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula is prefixed with an apostrophe."""
    with output_file(out, overwrite) as path, path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(
            [
                f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in set("=+-@") else cell
                for cell in row
            ]
            for row in rows
        )


def signed(text: str, comment: str) -> str:
    """Prefix `text` with a checksum line, by which `is_unedited` detects later edits.

    `comment` is the format of a comment in the file's language, such as "# {}".
    """
    return (
        comment.format(f"Written by formulasmith, checksum {hashlib.sha256(text.encode()).hexdigest()[:12]}.")
        + "\n"
        + text
    )


def is_unedited(path: Path) -> bool:
    """Whether the file is empty or still matches the checksum from `signed`, so that replacing it loses nothing."""
    try:
        first, _, rest = path.read_text("utf-8").partition("\n")
    except OSError, UnicodeError:
        return False
    return not (first or rest) or signed(rest, "{}").partition("\n")[0] in first
