"""From a user's arrays or Gymnasium environment to a problem."""

from typing import Any

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.own_code import Definitions
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.mdp.arrays import OwnMdp
from formulasmith.evaluate.mdp.environments import read_environment
from formulasmith.evaluate.mdp.problem import MdpTask
from formulasmith.evaluate.mdp.settings import ARRAYS, Mdp, is_array

_SETTINGS = ("discount", "horizon", "sweeps", "on_terminal")


def load(source: Any, name: str, settings: dict[str, Any]) -> Task:
    given = _declared(source)
    if isinstance(source, Definitions | Mdp):
        settings = {key: given[key] for key in _SETTINGS if given.get(key) is not None} | settings
    else:
        given |= {key: settings.pop(key) for key in ARRAYS if key in settings}
    name = name or _name(source)
    if "environment" in given:
        for key in given.keys() & ARRAYS:
            raise FormulasmithError(
                f"A Gymnasium environment has its own `{key}`. Leave that out, or give arrays."
            )
        world = read_environment(given["environment"])
    else:
        world = OwnMdp.from_arrays(**{"rewards": None} | {key: given[key] for key in ARRAYS if key in given})
    return MdpTask(name=name, world=world, discount=0.99).changed(**settings)


def _declared(source: Any) -> dict[str, Any]:
    """Convert any accepted source to a dict of the names that a problem's Python file would define."""
    if isinstance(source, Definitions):
        return source.names
    if isinstance(source, Mdp | dict):
        return dict(source if isinstance(source, dict) else vars(source))
    if isinstance(source, tuple | list):
        return dict(zip(ARRAYS, source, strict=False))
    return {"transitions" if is_array(source) else "environment": source}


def _name(source: Any) -> str:
    if isinstance(source, str | Mdp):
        return source.name if isinstance(source, Mdp) else source
    return str(getattr(getattr(source, "spec", None), "id", "MDP"))
