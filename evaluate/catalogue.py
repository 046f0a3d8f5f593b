"""Every kind of task, and the built-in problems. A new task is named here and nowhere else."""

from typing import Any

from formulasmith.evaluate.bandit.problem import Bandit
from formulasmith.evaluate.mdp.problem import Mdp
from formulasmith.evaluate.past_tests.problem import PastTests
from formulasmith.evaluate.planning.look_ahead import LookAhead
from formulasmith.evaluate.planning.monte_carlo import FunctionSearch, MonteCarlo
from formulasmith.evaluate.task import Task

SingleTask = Bandit | PastTests | LookAhead | MonteCarlo | FunctionSearch | Mdp
"""A run record tells them apart by their field `kind`."""

_GAUSSIAN = {"rewards": "gaussian", "prior": "normal(0, 1)"}
BUILT_IN: dict[str, tuple[type[Task], dict[str, Any]]] = {
    "bernoulli": (Bandit, {}),
    "gaussian": (Bandit, _GAUSSIAN),
    "truncated-gaussian": (Bandit, {"rewards": "truncated-gaussian"}),
    "testbed": (Bandit, {**_GAUSSIAN, "arms": 10, "horizon": 1000, "opening": False}),
    "double-integrator": (LookAhead, {"system": "double-integrator"}),
    "hiv": (LookAhead, {"system": "hiv"}),
    "pendulum": (LookAhead, {"system": "pendulum"}),
    "function-search": (FunctionSearch, {}),
    "random-mdp": (Mdp, {"discount": 0.995}),
    **{name: (Mdp, {"world": name, "horizon": 250}) for name in ("chain", "double-loop", "grid")},
}
