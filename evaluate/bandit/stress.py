"""The scenarios in which `stress` plays a bandit policy."""

from typing import Any

import numpy as np

from formulasmith.evaluate.bandit.layout import MAX_HORIZON
from formulasmith.evaluate.bandit.priors import matching_beta
from formulasmith.evaluate.bandit.problem import Bandit
from formulasmith.evaluate.bandit.task import MAX_ARMS, MAX_DRIFT, MAX_WAIT, BanditTask
from formulasmith.evaluate.core.capabilities import StressTest
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.task import Task


class BanditStressTest(StressTest):
    task: BanditTask
    wrong = "ends on a wrong arm"
    key = "The last pull decides whether an episode ends on a wrong arm."

    def __init__(self, task: BanditTask) -> None:
        super().__init__(task)
        if task.after:
            self.wrong, self.key = (
                "ships a wrong arm",
                "An episode ships the arm with the best posterior mean.",
            )

    def play(self, policy: Policy, episodes: Episodes, precision: str) -> Outcomes:
        return self.task.simulate([policy], episodes, precision, False, judges_last_pull=True)

    def standard_policy(self) -> Policy:
        family = self.task.baselines["thompson"]
        return family.policy({name: parameter.default for name, parameter in family.parameters.items()})

    def as_deployed(self, policy: Policy) -> Policy:
        return policy._replace(formula=self.task.without_posterior(policy.formula))

    def scenarios(self) -> dict[str, Task]:
        return dict(_scenarios(self.task))


def _scenarios(given: BanditTask) -> dict[str, BanditTask]:
    """Variations of the problem that each change one thing. `memory` stays fixed, as it does in an exported policy."""
    task, horizon = given.with_fields(memory=given.memory_span), given.horizon[1]
    usual, (mean, variance, noise) = int(np.median(task.arm_counts)), task.belief
    short, long = max(horizon // 10, 1), min(10 * horizon, MAX_HORIZON)
    arms, wait = min(3 * usual, MAX_ARMS), max(horizon // 10, 2)
    batch, delay = min(max(wait, 2 * task.batch), MAX_WAIT), min(task.delay + wait, MAX_WAIT)

    def with_prior(centre: float, spread: float, count: int) -> BanditTask:
        settings: dict[str, Any] = {name: getattr(task, name) for name in BanditTask.model_fields}
        if task.reward_family == "bernoulli":
            settings["prior"] = "beta({}, {})".format(*np.clip(matching_beta(centre, spread), 0.01, 1e9))
        else:
            prior = f"normal({centre}, {spread**0.5 or noise})"
            settings |= {"rewards": "gaussian", "noise": noise, "prior": prior}
        return Bandit.of(arms=count, **settings)

    has_prior = isinstance(task, Bandit) and task.means.kind != "fixed"
    drifting = task if task.reward_family in ("bernoulli", "gaussian") else with_prior(mean, variance, usual)
    return {
        f"a horizon of {short:,}": task.with_fields(horizon=short),
        f"a horizon of {long:,}": task.with_fields(horizon=long),
        f"{arms} arms": task.with_fields(arms=arms) if has_prior else with_prior(mean, variance, arms),
        "gaps a third as wide": with_prior(mean, variance / 9, usual),
        "means a fifth as high": with_prior(mean / 5, variance / 25, usual),
        f"updates every {batch:,} pulls": task.with_fields(batch=batch),
        f"rewards {delay:,} pulls late": task.with_fields(delay=delay),
        "means that drift": drifting.with_fields(drift=min(task.drift + 2, MAX_DRIFT)),
    }
