"""Tables for a terminal, a notebook or LaTeX. Their text is escaped, and is never read as markup."""

import html
import io
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field

lazy import rich.box
lazy import rich.table
lazy from rich.console import Console
lazy from rich.text import Text

from formulasmith.errors import printable
from formulasmith.evaluate.core.statistics import Estimate
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.latex import latex_text
from formulasmith.formulas.printing import LATEX_IN_A_LINE, render, rounded


def decimals(values: Sequence[float], errors: Sequence[float]) -> str:
    """Return a format spec that shows two digits of the smallest error, or about seven digits of exact values."""
    largest = max(map(abs, values), default=0) or 1
    finest = min((error for error in errors if error > 1e-9 * largest), default=largest * 1e-5)
    return f".{max(0, 1 - math.floor(math.log10(finest)))}f" if largest < 1e7 else ".4g"


def percent(share: float) -> str:
    """With two significant digits."""
    return f"{rounded(100 * share, 2):,g}%"


def interval(estimate: Estimate | None, style: str, signed: bool = False) -> str:
    """Format an estimate as "value ± half-width", or as the value alone if it has no standard error."""
    if estimate is None:
        return ""
    value = format(estimate.value, "+" * signed + style)
    return f"{value} ± {estimate.high - estimate.value:{style}}" if estimate.stderr else value


class Typeset(str):
    """A table cell that holds a formula: plain text in a terminal, and typeset mathematics in HTML or LaTeX."""

    formula: Formula

    @staticmethod
    def of(formula: Formula) -> Typeset:
        cell = Typeset(formula)
        cell.formula = formula
        return cell


def _cell_html(cell: str) -> str:
    return cell.formula.mathml if isinstance(cell, Typeset) else html.escape(cell)


@dataclass(frozen=True)
class Table:
    """A table whose rows of cells are grouped into `sections`, with lines of text `above` and `below` it."""

    above: list[str]
    columns: list[str]
    """The column headings. A leading > right-aligns its column, and is not shown."""
    sections: list[list[list[str]]]
    below: list[str] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    """Sentences that explain the marks and the figures, for the LaTeX caption."""

    def __str__(self) -> str:
        table = rich.table.Table(
            box=rich.box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True
        )
        for name in self.columns:
            right = name.startswith(">")
            table.add_column(
                Text(name.lstrip(">")), justify="right" if right else "left", no_wrap=right, overflow="fold"
            )
        for section in self.sections:
            for row in section:
                table.add_row(*(Text(printable(cell)) for cell in row))
            table.add_section()
        output = io.StringIO()
        Console(
            file=output,
            width=max(shutil.get_terminal_size((160, 0)).columns, 70),
            force_jupyter=False,
            color_system=None,
        ).print(table)
        lines = [
            *map(printable, self.above),
            *(["", *output.getvalue().splitlines()] if any(self.sections) else []),
            "",
            *map(printable, self.below),
        ]
        return "\n".join(line.rstrip() for line in lines).strip("\n")

    def html(self) -> str:
        def cells(tag: str, row: Sequence[str]) -> str:
            sides = ("right" if name.startswith(">") else "left" for name in self.columns)
            labels = (html.escape(name.lstrip(">")) for name in self.columns)
            return "".join(
                f'<{tag} style="text-align:{side}" data-label="{label}">{_cell_html(cell)}</{tag}>'
                for side, label, cell in zip(sides, labels, row, strict=True)
            )

        def paragraph(lines: Sequence[str]) -> str:
            return f"<p>{'<br>'.join(map(html.escape, lines))}</p>" if lines else ""

        head = f"<thead><tr>{cells('th', [name.lstrip('>') for name in self.columns])}</tr></thead>"
        bodies = ("".join(f"<tr>{cells('td', row)}</tr>" for row in section) for section in self.sections)
        body = "".join(f"<tbody>{rows}</tbody>" for rows in bodies)
        table = f'<div style="overflow-x:auto"><table>{head}{body}</table></div>' * any(self.sections)
        return paragraph(self.above) + table + paragraph(self.below)

    def latex(self) -> str:
        def cell_text(column: str, cell: str) -> str:
            text = (
                f"${render(cell.formula, LATEX_IN_A_LINE)}$"
                if isinstance(cell, Typeset)
                else latex_text(cell)
            )
            return text if column.startswith(">") else rf"\raggedright {text}"

        def line(row: Sequence[str]) -> str:
            # The comment is the key to any name that had to be transliterated.
            comment = "".join(
                f"  % {cell}" for cell in row if isinstance(cell, Typeset) and not cell.isascii()
            )
            return " & ".join(map(cell_text, self.columns, row, strict=True)) + rf" \tabularnewline{comment}"

        # Long formulas wrap, so that the table fits the page.
        left = r"p{0.3\linewidth}"
        sides = "".join("r" if name.startswith(">") else left for name in self.columns)
        parts = [[[name.lstrip(">") for name in self.columns]], *self.sections]
        body = [text for rows in parts for text in (*map(line, rows), r"\hline")]
        caption = " ".join([f"{self.above[0].rstrip('.')}.", *self.key])
        lines = [
            r"\begin{table}",
            rf"\caption{{{latex_text(caption)}}}\smallskip",
            r"\centering\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.2}",
            rf"\begin{{tabular}}{{{sides}}}",
            r"\hline",
            *body,
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join([*lines, ""])


class Tabular:
    """A base class for results that print as their `tables`, in a terminal and in Jupyter."""

    @property
    def tables(self) -> list[Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.tables))

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self.tables)
