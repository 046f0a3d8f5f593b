"""The survey: trying a simulator under simple policies before a search relies on it.

It checks that episodes end and are repeatable, compiles the simulator if it can, and measures its noise and speed.
"""

import itertools
import math
import random
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.digests import digest
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.own_compiling import why_not_compiled
from formulasmith.evaluate.core.policies import Family, Policy
from formulasmith.evaluate.own_simulator import baselines, deciding, tracing
from formulasmith.evaluate.own_simulator.compiling import CompiledEpisode
from formulasmith.evaluate.own_simulator.python_formula import BLOCK, Recording
from formulasmith.evaluate.own_simulator.records import Survey, seeds_of
from formulasmith.evaluate.own_simulator.simulator import Failure, Limits, NeverEnded, Player
from formulasmith.formulas.interpreter import Array

_MOST_EPISODES, _ENOUGH_DECISIONS = 32, 600
"""`watch` stops at this many episodes or this many decisions, whichever comes first."""
_SEEDS = seeds_of(Episodes(0, "train", 1 << 50, (1 << 50) + _MOST_EPISODES))
_FIRST_LIMITS = Limits(300_000, 3.0), Limits(20_000_000, 60.0)
"""The limits to try in turn until a first episode has ended and shows how long one should take."""
_TIMING_SECONDS = 0.01


class Watched(NamedTuple):
    """The episodes that `watch` recorded. `slowest` is in processor seconds."""

    scores: list[float]
    instances: list[int]
    decisions: list[Array]
    most_decisions: int
    slowest: float


def watch(
    player: Player, policy: Policy, instances: Sequence[int], turn: int = 0, most: int = _MOST_EPISODES
) -> Watched:
    """Play a few episodes in Python and record their decisions. Each `turn` starts at a different instance."""
    player.use(policy)
    recording = player.formula.recording = Recording(player.variables)
    scores, played, longest, slowest = list[float](), list[int](), 0, 0.0
    try:
        while len(scores) < most and recording.calls < _ENOUGH_DECISIONS:
            played.append(instances[(7 * turn + len(scores)) % len(instances)] if instances else 0)
            began = time.process_time()
            scores.append(player.python_score(_SEEDS[len(scores)], played[-1]))
            longest, slowest = (
                max(longest, int(BLOCK[deciding.CALLS])),
                max(slowest, time.process_time() - began),
            )
    finally:
        player.formula.recording = None
    return Watched(scores, played if instances else [], recording.decisions, longest, slowest)


def first_episode(player: Player, policy: Policy) -> str:
    """A digest of one episode's states and score."""
    watched = watch(player, policy, range(len(player.loaded.instances)), most=1)
    return digest((watched.scores, watched.decisions[:8]), exact=False)


class Surveyor:
    """Makes the `Survey` of a simulator. `training` holds the indices of the instances that it may play."""

    def __init__(self, player: Player, declared: Sequence[Family], training: Sequence[int]) -> None:
        self.player, self.declared, self.training = player, declared, training
        self.rules = baselines.simple_rules(player.variables, [family.name for family in declared])
        self.watched: dict[str, tuple[Policy, Watched]] = {}
        self.has_endless = False

    def survey(self, data: str, checksum: str) -> Survey:
        player, reference = self.player, self._first_that_ends()
        self._require_repeatable(reference.policy())
        for turn, family in enumerate(
            [reference, *(f for f in (*self.declared, *self.rules) if f is not reference)]
        ):
            if self._is_worth_watching(family):
                self._watch(family, turn)
        if not any(watched.decisions for _, watched in self.watched.values()):
            raise FormulasmithError(
                f"`episode`{tracing.place_of_definition(player.loaded.episode)} never called the formula. "
                "Pick an option with formula.best(...), or use formula.values(...)."
            )
        if not player.formula.gave_values and all(
            d.shape[1] == 1 for _, w in self.watched.values() for d in w.decisions
        ):
            raise FormulasmithError(
                f"In `episode`{tracing.place_of_definition(player.loaded.episode)}, formula.best never had more than "
                "one option. Give it lists with one entry for each option, or use formula.values for one "
                "option's value."
            )
        error_model, why_not = self._compile(checksum)
        return Survey(
            fingerprint=data + first_episode(player, reference.policy()),
            checksum=checksum,
            instances=len(player.loaded.instances),
            is_random=player.drew,
            uses_values=player.formula.gave_values,
            per_option=tuple(name for name in player.variables if name not in player.formula.shared),
            finishing=tuple(self.watched),
            has_endless=self.has_endless,
            most_decisions=max(watched.most_decisions for _, watched in self.watched.values()),
            slowest=max(watched.slowest for _, watched in self.watched.values()),
            error_model=error_model,
            why_not_compiled=why_not,
            noise=self._noise(reference.policy()),
            seconds=2.0 ** round(math.log2(self._seconds())),
        )

    def _first_that_ends(self) -> Family:
        """Find the reference policy: the first baseline or simple rule under which an episode ends."""
        player, failures = self.player, list[str]()
        for limits, most in zip(_FIRST_LIMITS, (5, 1), strict=True):
            # The random rule has no values, so it cannot show whether a simulator uses them.
            candidates = self.declared[:1] or [
                family for family in self.rules if family.rule != baselines.RANDOM
            ]
            player.limits, endless = limits, 0
            for family in [*candidates[:1], *self.rules[: not self.declared], *candidates[1:]]:
                try:
                    watched = watch(player, family.policy(), self.training, most=1)
                except Failure as failure:
                    failures.append(self._tolerated(failure, family, declared_too=True))
                    if (endless := endless + (isinstance(failure, NeverEnded))) == most:
                        break
                    continue
                if self._is_worth_watching(family):
                    player.limits = Limits.after(watched.most_decisions, watched.slowest, tight=False)
                    return family
            if not endless:
                break
        advice = " Give `baselines` a formula under which it does, or limit its steps." * bool(endless)
        raise FormulasmithError(failures[0] + advice)

    def _is_worth_watching(self, family: Family) -> bool:
        """Whether the rule suits the simulator, given whether that uses values and which variables are shared."""
        formula = self.player.formula
        if family in self.declared:
            return True
        if family.name in (baselines.RANDOM_OPTION, baselines.FIRST_OPTION, baselines.EQUAL_VALUES):
            return formula.gave_values == (family.name == baselines.EQUAL_VALUES)
        return formula.gave_values or not self.watched or family.formula.variables[0] not in formula.shared

    def _tolerated(self, failure: Failure, family: Family, declared_too: bool = False) -> str:
        """Return the failure's message if the survey can go on, and otherwise raise it.

        It is fatal if the formula cannot have caused it or, unless `declared_too`, if the baseline is the user's own.
        """
        policy = family.policy()
        message = (
            f"Under {policy}"
            + f", that is {policy.formula}" * (family.rule != baselines.RANDOM)
            + f", {failure}"
        )
        if not failure.may_be_the_formulas_fault or (family in self.declared and not declared_too):
            raise FormulasmithError(message)
        return message

    def _watch(self, family: Family, turn: int) -> None:
        try:
            self.watched[family.name] = (
                family.policy(),
                watch(self.player, family.policy(), self.training, turn),
            )
        except Failure as failure:
            message = self._tolerated(failure, family)
            if not self.watched:
                raise FormulasmithError(message) from None
            self.has_endless |= isinstance(failure, NeverEnded)
        seen = [watched for _, watched in self.watched.values()]
        self.player.limits = Limits.after(
            max(w.most_decisions for w in seen), max(w.slowest for w in seen), self.has_endless
        )

    def _require_repeatable(self, policy: Policy) -> None:
        """Raise unless `rng` determines an episode. A global generator is allowed if it is first seeded from `rng`."""
        player, episode, runs, states = self.player, self.player.loaded.episode, [], []
        for seed in (1, 2):
            random.seed(seed)
            np.random.seed(seed)
            before = tracing.global_generators()
            try:
                watched = watch(player, policy, self.training, most=4)
            except Failure as failure:
                raise FormulasmithError(f"Under {policy}, {failure}") from None
            runs.append(digest((watched.scores, watched.decisions), exact=True))
            states.append(
                [
                    after
                    for old, after in zip(before, tracing.global_generators(), strict=True)
                    if after != old
                ]
            )

        def run() -> None:
            for seed, instance in zip(
                _SEEDS[: len(watched.scores)], watched.instances or [0] * 4, strict=False
            ):
                player.run(seed, instance)

        if states[0] != states[1] or (states[0] and not player.drew and not self.training):
            random.seed(3)
            np.random.seed(3)
            raise FormulasmithError(
                f"The simulator uses a global generator{tracing.place_of_global_draw(episode, run)}. "
                "Draw only from the `rng` that `episode` is given, so that each episode differs and can be repeated."
            )
        if runs[0] != runs[1]:
            raise FormulasmithError(
                "The simulator did different things when it was run twice with the same `rng`"
                + (f", first{place}" if (place := tracing.place_of_divergence(episode, run)) else "")
                + ". Draw only from that `rng`, seed any other generator from it, and keep nothing between episodes."
            )

    def _compile(self, checksum: str) -> tuple[Literal["python", "numpy"] | None, str]:
        """Compile the simulator. Return the error model with which it agrees with Python, or None and the reason.

        Division by zero raises with Python's floats but not with NumPy's. numba has one rule for both, so each rule
        is tried in turn.
        """
        player = self.player
        for error_model in ("python", "numpy"):
            try:
                player.compiled = CompiledEpisode(player.loaded, checksum, error_model, BLOCK)
            except Exception as error:  # numba has no one error for code that it cannot compile.
                return None, why_not_compiled(error)
            if all(self._agrees(policy, watched) for policy, watched in self.watched.values()):
                return error_model, ""
        player.compiled = None
        return None, "compiled, it gives other results"

    def _agrees(self, policy: Policy, watched: Watched) -> bool:
        """Whether the compiled form gives Python's scores, but for last bits in which numba's arithmetic differs."""
        self.player.use(policy)
        scores = np.empty(len(watched.scores))
        try:
            self.player.compiled_scores(_SEEDS[: len(scores)], scores, watched.instances)
        except Failure:
            return False
        # Python plays any episode in which the formula was not finite.
        scores = np.where(
            np.isnan(scores) & BLOCK[deciding.NANS : deciding.INFINITIES + 1].any(), watched.scores, scores
        )
        return np.allclose(scores, watched.scores, rtol=1e-7, atol=1e-9 * np.abs(watched.scores).max())

    def _noise(self, policy: Policy) -> float:
        self.player.use(policy)
        count = _MOST_EPISODES if self.player.compiled else 8
        try:
            scores = self.player.scores(
                _SEEDS[:count], [*itertools.islice(itertools.cycle(self.training), count)]
            )
        except Failure as failure:
            raise FormulasmithError(f"Under {policy}, {failure}") from None
        deviation = float(scores.std(ddof=1))
        return deviation and float(f"{deviation / max(abs(scores.mean()), deviation / 4):.1g}")

    def _seconds(self) -> float:
        """The seconds for one episode: the mean over some of the watched policies of each one's quickest timing."""
        each = []
        for policy, watched in list(self.watched.values())[: 16 if self.player.compiled else 3]:
            self.player.use(policy)
            times: list[float] = []
            while sum(times) < _TIMING_SECONDS:
                began = time.perf_counter()
                self.player.scores(_SEEDS[: len(watched.scores)], watched.instances)
                times.append(time.perf_counter() - began)
            each.append(min(times) / len(watched.scores))
        return float(np.mean(each))
