"""A user's simulator: what they declare."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from formulasmith.evaluate.core.kinds import Kind, declaration


@declaration
@dataclass(frozen=True, eq=False)
class Simulator:
    """A problem of your own, which goes wherever a problem's name or file does.

    `episode(formula, rng)` plays once and returns its score. It calls `formula.best(...)` for the index of the
    best option, or `formula.values(...)` for all their values, with one argument for each of `variables`.
    Either `minimise` or `maximise` names the score. `baselines` maps names to formulas, whose single letters
    are tuned constants. With `instances`, `episode` takes one of them as its third argument.
    """

    episode: Callable[..., Any]
    _: KW_ONLY
    variables: Sequence[str] | Mapping[str, str] = ()
    minimise: str | None = None
    maximise: str | None = None
    baselines: Mapping[str, Any] = field(default_factory=dict)
    instances: Any = field(default=None, repr=False)
    name: str = ""


OWN_SIMULATORS = Kind(
    __package__,
    tasks={"simulator": "problem:Simulation"},
    load="loading:load",
    python_names=("episode", "minimise", "maximise", "minimize", "maximize"),
    takes=lambda source: isinstance(source, Simulator),
    starters={".py": "starter:files"},
)
