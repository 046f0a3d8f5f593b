"""Past tests: their settings and file types."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.kinds import Kind, Setting, settings_of


def is_frame(source: object) -> bool:
    """Whether `source` is a pandas, Polars or Arrow table. A single column is not."""
    is_table = any(
        hasattr(type(source), name) for name in ("__arrow_c_stream__", "reset_index", "collect_schema")
    )
    return is_table and not hasattr(type(source), "to_frame")


def _roles(pairs: list[str]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise FormulasmithError("Write --column as ROLE=NAME, as in --column clicks=Purchases.")
    return dict(pair.split("=", 1) for pair in pairs)


class PastTestSettings(TypedDict, total=False):
    columns: Annotated[
        Mapping[str, str],
        Setting(
            list[str],
            "ROLE=NAME",
            "Which column of a table has a role: experiment, variant, impressions, clicks, rate, percent, reward, "
            "sum, mean, std, variance, squares, user or alike. An empty name says that no column has it.",
            option="column",
            read=_roles,
        ),
    ]
    where: Annotated[
        Mapping[str, Any] | Sequence[str],
        Setting(
            list[str],
            "NAME=VALUE",
            "Use only the rows of a table that have this value. NAME!=VALUE leaves them out.",
        ),
    ]
    cumulative: Annotated[
        bool,
        Setting(bool, None, "Whether a table's rows are running totals, as opposed to counts to add up."),
    ]
    sheet: Annotated[str, Setting(str, "NAME", "The sheet of a workbook to read.")]
    encoding: Annotated[str, Setting(str, "NAME", "A text file's encoding. [default: UTF-8]")]
    decimal: Annotated[
        str, Setting(str, "MARK", "A text file's decimal mark, if the file can be read both ways.")
    ]
    shrink: Annotated[
        bool,
        Setting(
            bool,
            None,
            "Whether true rates are drawn from their posterior, or taken as observed. [default: shrink]",
        ),
    ]


PAST_TESTS = Kind(
    __package__,
    tasks={"past-tests": "problem:PastTests"},
    settings=settings_of(PastTestSettings),
    load="loading:load",
    suffixes=(".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx"),
    takes=is_frame,
)
