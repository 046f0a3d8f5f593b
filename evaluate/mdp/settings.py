"""Finite MDPs: their settings, built-in problems and sources."""

import re

from formulasmith.evaluate.core.kinds import Kind, Setting

ARRAYS = ("transitions", "rewards", "start", "terminal")

MDPS = Kind(
    __package__,
    tasks={"mdp": "problem:Mdp"},
    settings={
        "horizon": Setting(str, "N", "An MDP's steps."),
        "prior": Setting(str, "TEXT", "For an MDP, accurate or flat."),
        "states": Setting(int, "N", "A random MDP's number of states."),
        "actions": Setting(int, "N", "A random MDP's number of actions."),
        "discount": Setting(float, "X", "An MDP's discount."),
        "sweeps": Setting(int, "N", "Plan an MDP by N sweeps from zero. [default: converge]"),
        "on_terminal": Setting(str, "NAME", "restart or stop, at an MDP's terminal state."),
        **dict.fromkeys(ARRAYS, Setting()),
    },
    built_in={
        "random-mdp": ("mdp", {"discount": 0.995}),
        **{name: ("mdp", {"world": name, "horizon": 250}) for name in ("chain", "double-loop", "grid")},
    },
    load="loading:load",
    python_names=("transitions", "environment"),
    toml_keys=("transitions", "environment"),
    takes=lambda source: isinstance(source, str) and bool(re.fullmatch(r"\w+-v\d+", source)),
)
