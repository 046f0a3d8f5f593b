"""Which exported class plays a bandit policy, and the settings that it is written with."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from formulasmith.evaluate.bandit import export_rules
from formulasmith.evaluate.bandit.export import IndexPolicy
from formulasmith.evaluate.core.policies import GREEDY, Policy
from formulasmith.formulas.exporting import Standalone
lazy from formulasmith.evaluate.bandit.task import BanditTask


def standalone(task: BanditTask, policy: Policy) -> Standalone:
    recent = {"recent_mean", "recent_n"} & set(policy.formula.variables)
    settings = {
        "opening": task.opening,
        "step_size": task.step_size,
        "horizon": task.horizon[1],
        "unit_rewards": task.reward_family in ("bernoulli", "truncated-gaussian"),
        "retentions": {task.horizon[1]: task.retention} if recent else {},
    }
    if task.after or {"post_mean", "post_std"} & set(policy.formula.variables):
        noise = None if task.reward_family == "bernoulli" else task.belief.noise
        settings["prior"] = (*task.belief.prior(task.reward_family), noise)
    if policy.rule == "gittins":
        settings["table"] = np.round(task.gittins_table.astype(float), 3).tolist()
    if policy.rule == GREEDY:
        return Standalone(IndexPolicy, settings, joint=_joint_settings)
    settings |= task.settings_of(policy)
    return Standalone(
        export_rules.CLASSES[policy.rule],
        settings,
        joint=_joint_settings,
        is_baseline=True,
        has_formula=policy.rule not in export_rules.WITHOUT_FORMULA,
    )


def _joint_settings(each: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The settings for a policy that is exported for several problems at once.

    The horizon defaults to the first problem's, and the policy accepts the rewards of every problem.
    """
    by_horizon = {pair[0]: pair[1] for settings in reversed(each) for pair in settings["retentions"].items()}
    return {
        "horizon": each[0]["horizon"],
        "unit_rewards": all(settings["unit_rewards"] for settings in each),
        "retentions": dict(sorted(by_horizon.items())),
    }
