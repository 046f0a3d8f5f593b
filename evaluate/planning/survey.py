"""The survey of a user's system: running its step along random walks to check it and to learn about its rewards."""

import ast
import contextlib
import hashlib
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.model import Model
from formulasmith.evaluate.planning.export_best_first import floor_under
from formulasmith.evaluate.planning.own_step import OwnStep
from formulasmith.formulas.interpreter import Array

WALKS = 16
_LONGEST_WALK = 100


class Transition(NamedTuple):
    state: list[float]
    action: int
    outcome: list[float]


class StepSurvey(Model):
    reward_floor: float
    """The lowest `floor_under` of the rewards seen: just below the lowest, or 0 if none is negative.

    The best-first planner assumes this reward for steps beyond a leaf. Rewards that end an episode barely count.
    """
    highest_reward: float
    takes_lists: bool
    """Whether `step` does the same with a list as with an array, so that an export can do without NumPy."""
    written_actions: str | None
    """The actions as a Python literal, if they have one."""
    fingerprint: str
    """A hash that changes with the system's data, whichever file or package the data comes from."""


def random_walks(step: OwnStep, starts: Sequence[Sequence[float]], horizon: int) -> list[Transition]:
    """The transitions of one random walk from each start. Raises if the step is not deterministic.

    A walk tends to repeat its last action, so that it travels far.
    """
    rng, walked = np.random.default_rng(0), list[Transition]()
    for start in starts:
        state, stickiness, action = list(start), 0.95 * rng.random(), 0
        for time in range(min(horizon, _LONGEST_WALK)):
            if not time or rng.random() > stickiness:
                action = int(rng.integers(len(step.actions)))
            try:
                outcome = step.outcome(state, action)
            except FormulasmithError:
                if not time:
                    raise
                break  # A planner may never come here, and reports the failure if it does.
            walked.append(Transition(state, action, outcome))
            if outcome[-1]:
                break
            state = outcome[: step.size]
    for state, action, outcome in reversed(walked):
        if step.outcome(state, action) != outcome:
            raise step.not_repeatable(state, action)
    return walked


def survey(step: OwnStep, walked: Sequence[Transition]) -> StepSurvey:
    outcomes = np.array([transition.outcome for transition in walked])
    rewards, ended = outcomes[:, -2], outcomes[:, -1] != 0
    return StepSurvey(
        reward_floor=min(map(floor_under, rewards.tolist(), ended.tolist(), strict=True)),
        highest_reward=float(rewards.max()),
        takes_lists=_takes_lists(step, walked),
        written_actions=_literal(step.actions),
        fingerprint=_fingerprint(step, outcomes),
    )


def _takes_lists(step: OwnStep, walked: Sequence[Transition]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):  # The user did not ask for this trial.
            return all(step.outcome(state, action, list) == outcome for state, action, outcome in walked)
    except FormulasmithError:
        return False


def _literal(actions: list[Any]) -> str | None:
    text = repr(tuple(actions))
    try:
        return text if ast.literal_eval(text) == tuple(actions) else None
    except ValueError, SyntaxError, TypeError:
        return None


def _fingerprint(step: OwnStep, outcomes: Array) -> str:
    """Hash the walks' outcomes and the tables in the user's modules. Single precision hides the last bits."""
    digest = hashlib.sha256()
    for table in (outcomes, *(value for module in step.program.modules for value in vars(module).values())):
        if isinstance(table, list | tuple) or hasattr(type(table), "__array__"):
            with contextlib.suppress(ValueError, TypeError, OverflowError):
                digest.update(np.asarray(table, np.float32).tobytes())
    return digest.hexdigest()[:16]
