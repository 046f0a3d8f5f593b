"""Using a table's first rows to settle the column roles that the names leave ambiguous."""

from collections.abc import Mapping, Sequence

import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.past_tests.cells import Labels, count_of, grouped
from formulasmith.evaluate.past_tests.columns import (
    OUTCOMES,
    SPREADS,
    key,
    outcome_of,
    says_percent,
    says_yes_or_no,
)
from formulasmith.evaluate.past_tests.numbers import MARKS, holds_text, read_numbers
from formulasmith.evaluate.past_tests.reading import Reading
from formulasmith.evaluate.past_tests.sheets import Batch

_FEWEST_USERS = 8


def settle_roles(
    roles: dict[str, int], names: Sequence[str], top: Batch, chosen: Mapping[str, str], reading: Reading
) -> None:
    """Change `roles` to suit the rows in `top`."""
    place = roles[outcome_of(roles)]
    name, has_percent_signs = names[place], holds_text(top[place], "%").any()
    if has_percent_signs and outcome_of(roles) in ("clicks", "reward", "mean"):
        for role in (*OUTCOMES, *SPREADS):
            roles.pop(role, None)
        roles["rate"] = place
    is_open = "rate" in roles and says_percent(name) and "rate" not in map(str.lower, reading.columns)
    if is_open and not has_percent_signs and 0 < _largest(top, place) <= 1:
        raise FormulasmithError(
            f"{name!r} has no value above 1, so it could hold percentages or fractions. "
            f"Say which, with --column percent={name!r} or --column rate={name!r}."
        )
    sums_up = bool(roles.keys() & {"rate", "percent", "mean", *SPREADS})
    if (
        "user" in roles
        and not (sums_up or chosen.get("impressions"))
        and ("user" in chosen or _by_user(roles, top))
    ):
        roles.pop("impressions", None)  # In a row about one user, visits do not count visitors.
    if "impressions" in roles and outcome_of(roles) == "clicks" and _largest(top, place) == 1:
        _settle_yes_or_no(roles, names, top, bool(chosen.get("impressions")))
    if roles.keys() & {"impressions", "alike"}:
        roles.pop("user", None)
    elif sums_up and not ("impressions" in chosen and outcome_of(roles) in ("reward", "sum")):
        raise FormulasmithError(
            f"there is no column of visitors to go with {name!r}. Name it with --column impressions=NAME."
        )


def _settle_yes_or_no(roles: dict[str, int], names: Sequence[str], top: Batch, is_chosen: bool) -> None:
    """Decide what the count next to a 0/1 outcome is: impressions, visitors with that outcome, or one user's visits."""
    if _largest(top, roles["impressions"]) <= 1:
        return
    labels = {place: Labels.of("", column).codes for place, column in enumerate(top)}
    outcome, _ = labels.pop(roles["clicks"]), labels.pop(roles["impressions"])
    naming = (roles["variant"], roles.get("experiment"))
    groups = grouped(
        *(codes for p, codes in labels.items() if p in naming or 2 * count_of(codes) <= len(codes))
    )
    rows, is_flag = len(groups), says_yes_or_no(names[roles["clicks"]])
    if count_of(grouped(groups, outcome)) == rows:
        if count_of(groups) <= 0.75 * rows:
            roles["alike"] = roles.pop("impressions")
    elif is_flag and not is_chosen:
        name = names[roles["impressions"]]
        if key(name) not in ("views", "pageviews", "sessions", "visits"):
            raise FormulasmithError(
                f"{names[roles['clicks']]!r} is only 0 or 1, so {name!r} could count the visitors who did that "
                f"(--column alike={name!r}), all visitors (--column impressions={name!r}), or one visitor's "
                "visits (an empty --column impressions=). Say which."
            )
        del roles["impressions"]


def _largest(top: Batch, place: int) -> float:
    values = np.fmax(*(read_numbers(top[place], mark, True) for mark in MARKS))
    return float(np.max(values, initial=0, where=np.isfinite(values)))


def _by_user(roles: Mapping[str, int], top: Batch) -> bool:
    """Whether the rows are about users, who each have one variant, and not about clients, who run whole tests."""
    if "clicks" in roles and _largest(top, roles["clicks"]) > 1:
        return False
    users, variants = (Labels.of("", top[roles[role]]).codes for role in ("user", "variant"))
    tests = grouped(users, Labels.of("", top[roles["experiment"]]).codes) if "experiment" in roles else users
    return count_of(users) >= _FEWEST_USERS and count_of(grouped(tests, variants)) < 1.2 * count_of(tests)
