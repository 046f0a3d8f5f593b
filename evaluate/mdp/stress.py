"""The scenarios in which `stress` plays an MDP agent's formula."""

import contextlib
from typing import Any

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.capabilities import StressTest
from formulasmith.evaluate.core.task import Task
lazy from formulasmith.evaluate.mdp.problem import MdpTask


class MdpStressTest(StressTest):
    task: MdpTask

    def scenarios(self) -> dict[str, Task]:
        task, scenarios = self.task, dict[str, Task]()
        changes: dict[str, dict[str, Any]] = {}
        # The effective horizon is 1/(1 - discount). These make it a quarter as long, and twice as long.
        for factor in (4, 0.5):
            discount = round(1 - factor * (1 - task.discount), 6)
            changes[f"a discount of {discount:g}"] = {"discount": discount}
        if task.world == "random-mdp":
            states, actions = task.size
            changes[f"{2 * states:,} states"] = {"states": 2 * states}
            changes[f"{2 * actions:,} actions"] = {"actions": 2 * actions}
        elif task.arrays.knows_rewards and task.prior == "accurate":
            changes["a flat prior"] = {"prior": "flat"}
        if not task.sweeps:
            changes["only 5 sweeps of planning"] = {"sweeps": 5}
        for name, change in changes.items():
            with contextlib.suppress(FormulasmithError):  # A scenario can lie past a limit.
                scenarios[name] = task.changed(**change)
        return scenarios
