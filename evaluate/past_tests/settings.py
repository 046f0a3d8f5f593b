"""Past tests: their settings and file types."""

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.kinds import Kind, Setting


def is_frame(source: object) -> bool:
    return any(
        hasattr(type(source), name) for name in ("__arrow_c_stream__", "reset_index", "collect_schema")
    )


def _roles(pairs: list[str]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise FormulasmithError("Write --column as ROLE=NAME, as in --column clicks=Purchases.")
    return dict(pair.split("=", 1) for pair in pairs)


PAST_TESTS = Kind(
    __package__,
    tasks={"past-tests": "problem:PastTests"},
    settings={
        "columns": Setting(
            list[str],
            "ROLE=NAME",
            "A table's column for experiment, variant, impressions, clicks, rate, percent, reward, sum, mean, std, "
            "variance, squares, user or alike. An empty NAME says that it has none. Repeatable.",
            option="column",
            read=_roles,
        ),
        "where": Setting(
            list[str],
            "NAME=VALUE",
            "Use only a table's rows with this value, or without it for !=. Repeatable.",
        ),
        "cumulative": Setting(
            bool, None, "Whether a table's rows are running totals, or are to be added up."
        ),
        "sheet": Setting(str, "NAME", "A workbook's sheet."),
        "encoding": Setting(str, "NAME", "A text file's encoding. [default: UTF-8]"),
        "decimal": Setting(str, "MARK", "A text file's decimal mark, where the file does not show it."),
        "shrink": Setting(bool, None, "Whether a table's observed rates are shrunk. [default: shrink]"),
    },
    load="loading:load",
    suffixes=(".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx"),
    takes=is_frame,
)
