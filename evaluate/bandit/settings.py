"""Bandits: their settings and built-in problems."""

from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from formulasmith.evaluate.core.kinds import BuiltIn, Kind, Range, Setting, settings_of


class BanditSettings(TypedDict, total=False):
    arms: Annotated[Range, Setting(str, "N", "The number of arms, or a range such as 2-10.")]
    horizon: Annotated[Range, Setting(str, "N", "The number of pulls in a bandit's episode, or a range.")]
    prior: Annotated[
        str | Sequence[float],
        Setting(
            str,
            "TEXT",
            "The distribution of the arms' means: uniform(a,b), beta(a,b), normal(m,s) or fixed(m1,m2,...).",
        ),
    ]
    rewards: Annotated[
        Any, Setting(None, None, "A bandit's rewards: bernoulli, gaussian or truncated-gaussian.")
    ]
    noise: Annotated[float, Setting(float, "X", "The standard deviation of Gaussian rewards. [default: 1]")]
    regret_before_cut: Annotated[
        bool, Setting(None, None, "Whether regret is counted against the means before truncation.")
    ]
    opening: Annotated[
        bool, Setting(bool, None, "Whether each arm is pulled once before the formula takes over.")
    ]
    step_size: Annotated[
        float, Setting(float, "X", "Update `mean` with this constant step size. 0 gives the sample mean.")
    ]
    batch: Annotated[int, Setting(int, "N", "Update a bandit's counts only every N pulls.")]
    delay: Annotated[int, Setting(int, "N", "A bandit's rewards arrive N pulls late.")]
    drift: Annotated[int, Setting(int, "N", "The arms' means drift to new values N times in an episode.")]
    after: Annotated[
        int, Setting(int, "N", "After a bandit's horizon, N more pulls of its winner count towards regret.")
    ]
    memory: Annotated[
        float,
        Setting(
            float,
            "N",
            "The number of rewards over which recent_mean and recent_n forget. 0 derives it from the drift.",
        ),
    ]


_GAUSSIAN = {"rewards": "gaussian", "prior": "normal(0, 1)"}

BANDITS = Kind(
    __package__,
    tasks={"bandit": "problem:Bandit"},
    settings=settings_of(BanditSettings),
    built_in={
        "bernoulli": BuiltIn("A bandit with two arms that pay 0 or 1, and 100 pulls.", "bandit"),
        "gaussian": BuiltIn("A bandit with two Gaussian arms, and 100 pulls.", "bandit", _GAUSSIAN),
        "truncated-gaussian": BuiltIn(
            "A bandit with two Gaussian arms truncated to [0, 1], and 100 pulls.",
            "bandit",
            {"rewards": "truncated-gaussian"},
        ),
        "testbed": BuiltIn(
            "The ten-armed Gaussian testbed, with 1,000 pulls.",
            "bandit",
            {**_GAUSSIAN, "arms": 10, "horizon": 1000, "opening": False},
        ),
    },
)
