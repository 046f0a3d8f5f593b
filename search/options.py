"""The options of a search and their help. They are apart from `settings`, which is too slow to load for `--help`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

from formulasmith.evaluate.core.kinds import Setting

Names = str | Sequence[str]


class SearchOptions(TypedDict, total=False):
    seed: Annotated[int, Setting(int, "N", "The seed of all randomness. [default: 0]")]
    max_size: Annotated[int, Setting(int, "N", "The most nodes in a formula. [default: 20]")]
    criterion: Annotated[
        str,
        Setting(
            str,
            "TEXT",
            "How episodes' scores are summed up: mean, cvar(0.95) or quantile(0.95). [default: mean]",
        ),
    ]
    method: Annotated[str, Setting(str, "NAME", "evolution, exhaustive or random. [default: evolution]")]
    variables: Annotated[Names, Setting(str, "NAMES", "Use only these variables, as in mean,n,t.")]
    require: Annotated[Names, Setting(str, "NAMES", "Variables that every formula must use.")]
    forbid: Annotated[Names, Setting(str, "NAMES", "Variables and operators to leave out.")]
    operators: Annotated[Names, Setting(str, "NAMES", 'Use only these operators, as in "+,/,sqrt".')]
    define: Annotated[Names, Setting(list[str], "TEXT", 'An operator of your own, as in "half(x) = x/2".')]
    constants: Annotated[
        str | Sequence[float],
        Setting(str, "NUMBERS", "Use only these constants, as in 1,2,3,5,7. By default they are tuned."),
    ]
    template: Annotated[
        str, Setting(str, "FORMULA", 'A formula with holes for the search to fill, as in "mean + ?".')
    ]
    start: Annotated[Any, Setting(list[str], "FORMULA", "A formula to start from.")]
    rising: Annotated[
        Names, Setting(str, "NAMES", "Variables in which every formula must be non-decreasing, as in mean.")
    ]
    max_depth: Annotated[int, Setting(int, "N", "The greatest depth of a formula's tree.")]
    nesting: Annotated[
        str | Mapping[str, int],
        Setting(
            str, "LIMITS", "How often an operator may occur on one path through the tree, as in log=1,exp=1."
        ),
    ]
    size_penalty: Annotated[
        float, Setting(float, "X", "What each node costs, in units of the score. [default: 0]")
    ]
    width: Annotated[
        int,
        Setting(
            int,
            "N",
            "How many generations are bred at once, which is the most cores that a search can use. [default: 8]",
        ),
    ]
