"""From a user's arrays or Gymnasium environment to a problem."""

from typing import Any

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.own_code import Program
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.mdp.arrays import OwnMdp
from formulasmith.evaluate.mdp.environments import read_environment
from formulasmith.evaluate.mdp.problem import Mdp
from formulasmith.evaluate.mdp.settings import ARRAYS


def load(source: Program | dict[str, Any] | str, name: str, settings: dict[str, Any]) -> Task:
    if isinstance(source, Program):
        given = source.names
        settings = {
            key: given[key] for key in ("discount", "horizon", "sweeps", "on_terminal") if key in given
        } | settings
    elif isinstance(source, str):
        given, name = {"environment": source}, source
    else:
        given = source | {key: settings.pop(key) for key in ARRAYS if key in settings}
    if "environment" in given:
        for key in given.keys() & ARRAYS:
            raise FormulasmithError(
                f"A Gymnasium environment has its own `{key}`. Leave that out, or give arrays."
            )
        world = read_environment(given["environment"])
    else:
        world = OwnMdp.from_arrays(**{"rewards": None} | {key: given[key] for key in ARRAYS if key in given})
    return Mdp(name=name, world=world, discount=0.99).changed(**settings)
