"""Playing a user's episodes, in a worker process. Python defines an episode, and the compiled form is a shortcut."""

import functools
import math
import numbers
import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.own_simulator import deciding, tracing
from formulasmith.evaluate.own_simulator.baselines import RANDOM
from formulasmith.evaluate.own_simulator.compiling import CompiledEpisode
from formulasmith.evaluate.own_simulator.python_formula import (
    BLOCK,
    Endless,
    Misuse,
    NotFinite,
    PythonFormula,
)
from formulasmith.evaluate.own_simulator.stored_code import Loaded
from formulasmith.evaluate.own_simulator.watchdog import Watchdog
from formulasmith.formulas.interpreter import Array, Programs
from formulasmith.formulas.program import encode


class Limits(NamedTuple):
    """The limits past which an episode counts as endless."""

    decisions: int
    seconds: float
    """The most processor time between two decisions."""

    @staticmethod
    def after(most_decisions: int, slowest: float, tight: bool) -> Limits:
        """Limits scaled from the longest episodes seen. `tight` is for use once some episode has proved endless."""
        if tight:
            return Limits(max(30 * most_decisions, 2000), max(10 * slowest, 0.03))
        return Limits(max(100 * most_decisions, 300_000), max(30 * slowest, 2.0))


class Failure(Exception):
    """An episode gave no score. Either the simulator is at fault, or perhaps only the formula."""

    def __init__(self, message: str, may_be_the_formulas_fault: bool) -> None:
        super().__init__(message)
        self.may_be_the_formulas_fault = may_be_the_formulas_fault


class NeverEnded(Failure):
    def __init__(self, place: str = "") -> None:
        how = (
            "it stopped calling the formula"
            if BLOCK[deciding.STOP]
            else f"it kept calling the formula{place}"
        )
        super().__init__(f"an episode did not end: {how}.", True)


class Player:
    """Plays one loaded simulator under one policy at a time, in compiled form where it can."""

    def __init__(self, loaded: Loaded, variables: Sequence[str], watchdog: Watchdog) -> None:
        self.loaded, self.variables, self._watchdog = loaded, variables, watchdog
        self.formula = PythonFormula(variables)
        self.compiled: CompiledEpisode | None = None
        self.limits = Limits(0, 0.0)
        self.drew = False
        """Whether any episode has drawn from its generator."""

    def use(self, policy: Policy, programs: Programs | None = None, index: int = 0) -> None:
        self.formula.use(programs or encode([policy.formula], self.variables), index)
        BLOCK[deciding.RANDOM_KEY] = policy.rule == RANDOM

    def scores(self, seeds: Array, instances: Sequence[int], fatal: Sequence[int] = ()) -> Array:
        """The score of the policy in use for each seed. Python replays an episode that the compiled form gives up on.

        `fatal` lists fault counters of the block. Once one of them is not 0, the remaining scores are left as NaN.
        """
        scores, done = np.full(len(seeds), np.nan), 0
        while done < len(scores) and not any(BLOCK[place] for place in fatal):
            if self.compiled:
                done += self.compiled_scores(seeds[done:], scores[done:], instances[done:])
            if done < len(scores) and not any(BLOCK[place] for place in fatal):
                scores[done] = self.python_score(seeds[done], instances[done] if instances else 0)
                done += 1
        return scores

    def compiled_scores(self, seeds: Array, scores: Array, instances: Sequence[int]) -> int:
        """Fill `scores` with the compiled form, and return how many precede the first that is missing or not finite."""
        assert self.compiled
        BLOCK[deciding.MOST_CALLS], scores[:] = self.limits.decisions, np.nan
        try:
            with self._watchdog.watching(self.limits.seconds, interrupts=False):
                self.drew |= self.compiled.play(seeds, scores, instances)
        except Exception:
            if BLOCK[deciding.STOP] or BLOCK[deciding.CALLS] > self.limits.decisions:
                raise NeverEnded from None
        sound = np.isfinite(scores)
        return len(scores) if sound.all() else int(sound.argmin())

    def python_score(self, seed: Array, instance: int) -> float:
        """The score of one episode in Python. A fault raises a Failure that names the user's line where it can."""
        self.last_in_python = seed, instance
        try:
            result = self.run(seed, instance)
        except Endless as error:
            raise NeverEnded(tracing.place_of(error, self.loaded.episode)) from None
        except (Misuse, NotFinite) as error:
            own = isinstance(error, NotFinite) and self.formula.gave_values
            raise Failure(
                f"the call{tracing.place_of(error, self.loaded.episode)} is wrong. {error}", own
            ) from None
        except (Exception, SystemExit) as error:
            message = tracing.explained(error, self.loaded.episode)
            raise Failure(f"the simulator failed with {message}", self.formula.gave_values) from None
        is_number = isinstance(result, numbers.Real | np.bool_) or getattr(result, "shape", None) == ()
        if is_number and math.isfinite(result):
            return float(result)
        may_be_the_formulas_fault = is_number and (self.formula.gave_values or math.isinf(result))
        place = tracing.place_of_return(self.loaded.episode, lambda: self.run(seed, instance))
        shown = str(result).replace("nan", "NaN") if is_number else tracing.described(result)
        raise Failure(
            f"`episode` returned {shown}{place}. It must return one finite number.", may_be_the_formulas_fault
        )

    def run(self, seed: Array, instance: int) -> Any:
        """Run one episode in Python, without checking its result or catching its errors."""
        bits, (*state, key) = np.random.SFC64(int(seed[3]) % (1 << 64)), seed.tolist()
        words = np.array([*state, 0]).view(np.uint64)
        bits.state = {"bit_generator": "SFC64", "state": {"state": words}, "has_uint32": 0, "uinteger": 0}
        arguments = [pickle.loads(self._pickled_instances[instance])] if self.loaded.instances else []
        BLOCK[deciding.CALLS], BLOCK[deciding.MOST_CALLS] = 0, self.limits.decisions
        BLOCK[deciding.RANDOM_KEY] = key if BLOCK[deciding.RANDOM_KEY] else 0
        with self._watchdog.watching(self.limits.seconds, interrupts=True):
            result = self.loaded.episode(self.formula, np.random.Generator(bits), *arguments)
        if not self.drew:
            self.drew = bool(bits.state["state"]["state"][3] or bits.seed_seq.n_children_spawned)  # type: ignore[attr-defined]
        return result

    @functools.cached_property
    def _pickled_instances(self) -> list[bytes]:
        """The instances as pickles, so that each episode gets a copy of its own, which it may change."""
        try:
            return [*map(cloudpickle.dumps, self.loaded.instances)]
        except Exception as error:
            raise FormulasmithError(
                f"An instance cannot be copied: {error}. Make instances plain data."
            ) from None
