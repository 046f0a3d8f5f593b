"""What the studies share: their arguments, and tables of our figures beside the published ones."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from formulasmith.api.tables import Table, Tabular

TOLERANCE = 0.05


class Request(NamedTuple):
    """The arguments of `reproduce`, as each study receives them."""

    episodes: int | None
    effort: float | None
    seed: int
    workers: int | None
    out: str | os.PathLike[str] | None
    force: bool
    show: Callable[[str], None]
    """Shows a line of progress."""


class Cell(NamedTuple):
    """One cell of a study's table: our estimate, and the published figure if there is one."""

    table: str
    row: str
    column: str
    published: float | None
    value: float
    stderr: float
    published_stderr: float = 0.0
    """Our estimate of the published figure's own sampling error."""

    @property
    def matches(self) -> bool | None:
        """Whether our figure is within 5% of the published one, or within two standard errors of their difference.

        It is None if no figure was published.
        """
        if self.published is None:
            return None
        noise = 2 * (self.stderr**2 + self.published_stderr**2) ** 0.5
        return bool(abs(self.value - self.published) <= max(TOLERANCE * abs(self.published), noise))

    def __str__(self) -> str:
        ours = f"{self.value:#.{3 if self.stderr or self.published else 4}g}".rstrip(".")
        return (
            ours if self.published is None else f"{ours} ({self.published:g}){' ' if self.matches else '*'}"
        )


@dataclass(frozen=True, repr=False)
class Reproduction(Tabular):
    """What `reproduce` returns. It prints as tables, with the published figures in brackets."""

    cells: Sequence[Cell]
    notes: Sequence[str]

    def as_json(self) -> list[dict[str, Any]]:
        return [cell._asdict() | {"matches": cell.matches} for cell in self.cells]

    @property
    def tables(self) -> list[Table]:
        tables = []
        for title in dict.fromkeys(cell.table for cell in self.cells):
            cells = {(cell.row, cell.column): str(cell) for cell in self.cells if cell.table == title}
            rows, columns = (list(dict.fromkeys(keys)) for keys in zip(*cells, strict=True))
            body = [[row, *(cells.get((row, column), "") for column in columns)] for row in rows]
            tables.append(Table([title], ["policy", *(f">{column}" for column in columns)], [body]))
        key = (
            "Published figures are in brackets. "
            "* marks a gap of over 5% that sampling error does not explain."
        )
        tables[-1].below.extend([key] * any(cell.published for cell in self.cells) + [*self.notes])
        return tables
