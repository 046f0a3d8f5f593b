"""The scenarios in which `stress` plays traffic weights."""

import math

from formulasmith.evaluate.core.capabilities import StressTest
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.task import Task
lazy from formulasmith.evaluate.traffic.problem import Traffic

_WEEKDAY, _TREND = "rates that swing by 20% in a week", "rates that {} by 20% during the test"


class TrafficStressTest(StressTest):
    task: Traffic
    wrong = "ships a wrong variant"
    key = "The variant with the least expected loss is shipped."
    same_size = (_WEEKDAY, _TREND.format("rise"), _TREND.format("fall"))

    def standard_policy(self) -> Policy:
        return self.task.policy("thompson")

    def scenarios(self) -> dict[str, Task]:
        """Variations that each change one thing. The planned length and the prior stay fixed, as in an export."""
        task, longest = self.task, self.task.tracer.periods
        changes: dict[str, dict[str, float]] = {}
        if task.variants.reward_family != "gaussian":
            changes["half the rate"] = {"rate_factor": task.rate_factor / 2}
            changes["five times the rate"] = {"rate_factor": task.rate_factor * 5}
        changes |= {
            "a tenth of the traffic": {"traffic_factor": task.traffic_factor / 10},
            "ten times the traffic": {"traffic_factor": task.traffic_factor * 10},
            "gaps a third as wide": {"gap_factor": task.gap_factor / 3},
            f"a stop after {math.ceil(longest / 2):,} periods": {"length_factor": task.length_factor / 2},
            f"a test that runs on for {3 * longest:,} periods": {"length_factor": task.length_factor * 3},
        }
        if task.periods[0] > 1:
            changes["a variant added halfway"] = {"late_variant": True}
        if (delay := task.delay + max(task.periods[0] // 7, 1)) < task.periods[0]:
            late = f"conversions {delay:,} period{'s' * (delay > 1)} late"
            changes[late] = {"delay": delay, "count_at_once": False}
            changes[f"{late} and visitors counted at once"] = {"delay": delay, "count_at_once": True}
        moving = ({"weekday": 0.2}, {"trend": 0.2}, {"trend": -0.2})
        changes |= dict(zip(self.same_size, moving, strict=True))
        return {name: task.with_fields(**new) for name, new in changes.items()}
