"""From a user's system to a problem."""

from typing import Any

from formulasmith.evaluate.core.own_code import Program
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.planning.look_ahead import LookAhead
from formulasmith.evaluate.planning.own_system import OwnSystem


def load(program: Program, name: str, settings: dict[str, Any]) -> Task:
    declared = {key: program.names[key] for key in ("budget", "planner", "rollout") if key in program.names}
    return LookAhead(name=name, system=OwnSystem.load(program)).changed(**declared | settings)
