"""Writing what the user asked for, without destroying what they made."""

import contextlib
import csv
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from formulasmith.errors import FormulasmithError


@contextlib.contextmanager
def output_file(out: str | os.PathLike[str], overwrite: bool) -> Iterator[Path]:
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


def write_csv(
    out: str | os.PathLike[str], overwrite: bool, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """A spreadsheet runs text that begins like a formula, so an apostrophe goes before it."""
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
