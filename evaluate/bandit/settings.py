"""Bandits: their settings and built-in problems."""

from formulasmith.evaluate.core.kinds import Kind, Setting

_GAUSSIAN = {"rewards": "gaussian", "prior": "normal(0, 1)"}

BANDITS = Kind(
    __package__,
    tasks={"bandit": "problem:Bandit"},
    settings={
        "arms": Setting(str, "N", "The number of arms, or a range such as 2-10."),
        "horizon": Setting(str, "N", "A bandit's pulls, or a range."),
        "prior": Setting(
            str, "TEXT", "Of arms' means: uniform(a,b), beta(a,b), normal(m,s) or fixed(m1,m2,...)."
        ),
        "rewards": Setting(),
        "noise": Setting(float, "X", "The deviation of Gaussian rewards."),
        "regret_before_cut": Setting(),
        "opening": Setting(bool, None, "Whether each arm is first pulled once."),
        "step_size": Setting(float, "X", "Update the mean with this constant step."),
        "batch": Setting(int, "N", "Update the counts only every N pulls."),
        "delay": Setting(int, "N", "Rewards arrive N pulls late."),
        "drift": Setting(int, "N", "The means move to new values N times an episode."),
        "after": Setting(int, "N", "Pulls or visitors that go to the winner after the test. [default: 0]"),
        "memory": Setting(float, "N", "Pulls over which recent_mean and recent_n forget."),
    },
    built_in={
        "bernoulli": ("bandit", {}),
        "gaussian": ("bandit", _GAUSSIAN),
        "truncated-gaussian": ("bandit", {"rewards": "truncated-gaussian"}),
        "testbed": ("bandit", {**_GAUSSIAN, "arms": 10, "horizon": 1000, "opening": False}),
    },
    public={"Bandit": "problem:Bandit"},
)
