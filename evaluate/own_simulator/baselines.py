"""A simulator's baselines: the user's own, and simple rules that any simulator can play."""

import re
from collections.abc import Mapping, Sequence

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.policies import Family, baseline, free, is_constant_name, name_key
from formulasmith.formulas.formula import Formula, parse
from formulasmith.formulas.operators import NEG
from formulasmith.formulas.variables import Variables

RANDOM = "random"
RANDOM_OPTION, FIRST_OPTION, EQUAL_VALUES = "random-option", "first-option", "equal-values"


MEANINGS = {
    "random-option": "Picks an option at random.",
    "first-option": "Always picks the first option.",
    "equal-values": "Gives every option the same value.",
}


def declared(texts: Mapping[str, str], variables: Variables) -> list[Family]:
    """Parse the user's baselines. Single letters and constant names that are not variables become tuned constants."""
    families = []
    for name, text in texts.items():
        try:
            formula = parse(text, variables, strict=False)
            letters = [
                c for c in formula.variables if c not in variables and (len(c) == 1 or is_constant_name(c))
            ]
            formula.require_variables([*variables, *letters])
        except FormulasmithError as error:
            raise FormulasmithError(f"The baseline {name!r}: {error}") from None
        families.append(Family(formula, dict.fromkeys(letters, free(1.0)), name=name))
    return families


def table_name(name: str, variables: Variables) -> str:
    """The baseline's name for tables, adjusted so that `score` reads it back as the baseline and not as a formula."""
    name = " ".join(re.sub(r"[()]", " ", name).split())
    if not name or len(name) > 40 or not name.isprintable():
        raise FormulasmithError(f"{name[:60]!r} cannot name a baseline. Use up to 40 printable characters.")
    try:
        parse(name, variables)
    except FormulasmithError:
        return name
    return f"{name} rule"


def simple_rules(variables: Sequence[str], taken: Sequence[str]) -> list[Family]:
    """The generic baselines: random, largest and smallest of each variable, first option, and equal values.

    A rule is left out if one of the user's baselines has `taken` its name.
    """
    families = [baseline(RANDOM_OPTION, "0", RANDOM)]
    for name in variables:
        families.append(baseline(f"largest-{name}", Formula.of(name)))
        families.append(baseline(f"smallest-{name}", Formula.of(NEG, Formula.of(name))))
    families += [baseline(FIRST_OPTION, "0"), baseline(EQUAL_VALUES, "1")]
    return [family for family in families if name_key(family.name) not in map(name_key, taken)]


def all_rules(texts: Mapping[str, str], variables: Variables) -> list[Family]:
    return [*declared(texts, variables), *simple_rules([*variables], [*texts])]
