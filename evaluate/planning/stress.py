"""The scenarios in which `stress` plays a planner's formula."""

import contextlib
from typing import Any

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.capabilities import StressTest
from formulasmith.evaluate.core.task import Task
lazy from formulasmith.evaluate.planning.problem import PlanningTask


class PlanningStressTest(StressTest):
    task: PlanningTask

    def scenarios(self) -> dict[str, Task]:
        """Vary the budget, the horizon and the starts.

        One more expansion is among the budgets, because a partly expanded level can change which action wins.
        """
        task, scenarios = self.task, dict[str, Task]()
        budgets = {max(task.budget // 2, 2), task.budget + 1, 2 * task.budget, 5 * task.budget} - {
            task.budget
        }
        changes: dict[str, dict[str, Any]] = {
            f"a budget of {budget:,}": {"budget": budget} for budget in sorted(budgets)
        }
        changes[f"a horizon of {3 * task.steps:,}"] = {"horizon": 3 * task.steps}
        if task.world.sample and task.listed_starts("all") is not None:
            changes["random starts"] = {"initial": "random"}
        for name in [*task.world.starts][1:] if task.initial is None else ():
            changes[f"the starts named {name}"] = {"initial": name}
        for name, change in changes.items():
            # A scenario can lie past a limit, or change what a function search does not have.
            with contextlib.suppress(FormulasmithError):
                scenarios[name] = task.with_fields(**change)
        return scenarios
