"""Finding the header of a file of past tests, and what each of its columns holds."""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from formulasmith.errors import FormulasmithError, require_choice

HEADER_WITHIN = 50
"""Lines."""

# Where a file has several columns for one role, a name of an earlier group wins.
_NAMES = {
    "experiment": ("experiment", "test abtest exp", "campaign study"),
    "variant": ("variant", "arm variation treatment", "group version bucket condition headline"),
    "impressions": (
        "impressions",
        "visitors views users sessions visits trials exposures pageviews shown sent n",
    ),
    "clicks": (
        "clicks",
        "conversions successes converted clicked conversion click success purchases orders signups",
    ),
    "reward": ("reward", "rewards revenue", "value outcome amount"),
    "std": ("std", "sd stdev stddev standarddeviation"),
}
_OTHER_ROLE = {
    "impression": "impressions",
    "visitors": "impressions",
    "conversions": "clicks",
    "revenue": "reward",
}


class Header(NamedTuple):
    line: int
    """How many lines come before the data."""
    delimiter: str
    names: list[str]
    columns: dict[str, int]
    """Role to position."""


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _stem(name: str) -> str:
    """`Test ID`, `total_clicks` and `Revenue (EUR)` without what does not tell their role."""
    key = _key(re.sub(r"\(.*\)|\[.*\]", "", name))
    return re.sub(r"^(total|unique|numberof|num)(?=.)|(?<=.)(id|name|key|count)$", "", key)


def _candidates(names: Sequence[str], role: str, chosen: Mapping[str, str]) -> list[int]:
    if role in chosen:
        return [place for place, name in enumerate(names) if _key(name) == _key(chosen[role])]
    free = {place: name for place, name in enumerate(names) if _key(name) not in map(_key, chosen.values())}
    for group in _NAMES[role]:
        for simplify in (_key, _stem):
            if found := [place for place, name in free.items() if simplify(name) in group.split()]:
                return found
    return []


def find_header(lines: Sequence[str], chosen: Mapping[str, str]) -> Header:
    """The line and delimiter that give most roles. `chosen` maps roles to the user's column names."""
    chosen = {_OTHER_ROLE.get(role.lower(), role.lower()): name for role, name in chosen.items()}
    for role in chosen:
        require_choice("column role", role, _NAMES)
    options = []
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            names = [
                name.strip()
                for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ]
            found = {role: places for role in _NAMES if (places := _candidates(names, role, chosen))}
            options.append(((len(found), -number, len(names)), number + 1, delimiter, names, found))
    if not options:
        raise FormulasmithError(
            "the file is empty. It needs the columns experiment, variant, impressions and clicks."
        )
    _, line_count, delimiter, names, found = max(options, key=lambda option: option[0])
    listed = ", ".join(repr(name[:30]) for name in names[:12])

    def missing(role: str) -> FormulasmithError:
        wanted = repr(chosen[role]) if role in chosen else f"for the {role}"
        return FormulasmithError(
            f"there is no column {wanted} among {listed}. Name it with --column {role}=NAME."
        )

    for role in [*chosen, "variant"]:
        if role not in found:
            raise missing(role)
    # Clicks are the reward, unless there are none or the user asked for another.
    if "clicks" in found and "reward" not in chosen:
        found.pop("reward", None)
    if "reward" not in found:
        found.pop("std", None)
        if "clicks" not in found:
            raise missing("clicks")
    # Without this column all rows form one experiment, which is safe only if no column could be it.
    if "experiment" not in found and sum(map(bool, names)) > len(found):
        raise missing("experiment")
    for role, places in found.items():
        if len(places) > 1:
            both = " and ".join(repr(names[place]) for place in places[:2])
            raise FormulasmithError(f"both {both} could hold the {role}. Choose with --column {role}=NAME.")
    return Header(line_count, delimiter, names, {role: places[0] for role, places in found.items()})
