"""Planners: their settings and built-in problems."""

from formulasmith.evaluate.core.kinds import Kind, Setting

PLANNING = Kind(
    __package__,
    tasks={
        "best-first": "look_ahead:LookAhead",
        "mcts": "monte_carlo:MonteCarlo",
        "function-search": "monte_carlo:FunctionSearch",
    },
    settings={
        "horizon": Setting(str, "N", "A planner's steps."),
        "budget": Setting(int, "N", "A planner's expansions or simulations for each decision."),
        "planner": Setting(str, "NAME", "best-first or mcts."),
        "rollout": Setting(int, "N", "MCTS's random steps from a new node."),
        "initial": Setting(
            str, "STARTS", "Where a planner is scored from: a name such as acute, random, or 'y,v'."
        ),
        "function": Setting(str, "NAME", "One function for function-search, unshifted."),
    },
    built_in={
        **{name: ("best-first", {"system": name}) for name in ("double-integrator", "hiv", "pendulum")},
        "function-search": ("function-search", {}),
    },
    load="loading:load",
    python_names=("step", "state_names", "starts"),
)
