"""A process that loads users' simulators and plays them. Requests and replies are pickles on its standard streams."""

import contextlib
import gc
import importlib.metadata
import os
import pickle
import sys
import traceback
from collections.abc import Mapping, Sequence

import numpy as np

from formulasmith.errors import FormulasmithError, printable
from formulasmith.evaluate.core.data_files import (
    FileWatch,
    changed_files,
    file_digests,
    named_files,
    require_unchanged,
)
from formulasmith.evaluate.core.digests import digest
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.outcomes import COMPUTED, INFINITE, NAN, Outcomes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.own_simulator import deciding
from formulasmith.evaluate.own_simulator.compiling import CompiledEpisode
from formulasmith.evaluate.own_simulator.processes import Specification
from formulasmith.evaluate.own_simulator.python_formula import BLOCK
from formulasmith.evaluate.own_simulator.records import Survey, instances_of, seeds_of
from formulasmith.evaluate.own_simulator.simulator import Failure, Limits, NeverEnded, Player
from formulasmith.evaluate.own_simulator.survey import Surveyor, first_episode, watch
from formulasmith.evaluate.own_simulator.watchdog import Watchdog
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.kernel_cache import cache_folder
from formulasmith.formulas.program import encode


def _limits(survey: Survey, tight: bool = False) -> Limits:
    return Limits.after(survey.most_decisions, survey.slowest, tight)


class Served:
    """One loaded simulator. Its public methods are the requests that a worker answers."""

    def __init__(self, given: Specification, watchdog: Watchdog, opened: Mapping[str, bool]) -> None:
        """`opened` fills with the files that are opened meanwhile, each with whether it is written."""
        self._given, self._opened = given, opened
        self._enter(given.survey)
        sys.path += [folder for folder in given.import_folders if folder not in sys.path]
        self._player = Player(given.code.load(), tuple(given.variables), watchdog)
        self._data = digest(self._player.loaded, exact=False)
        if given.survey and (difference := self._adopt(given.survey)):
            raise FormulasmithError(
                f"The simulator behaves differently from when it was first loaded. {difference}"
            )
        self._survey = given.survey or self._surveyed()
        self._has_endless = self._survey.has_endless

    def _enter(self, survey: Survey | None) -> None:
        """Go to the simulator's folder, which another loaded simulator may have left, and check its data files."""
        with contextlib.suppress(OSError):  # A cluster's machine may not have the folder.
            os.chdir(self._given.working_folder)
        require_unchanged(survey.data_files if survey else {})

    def _adopt(self, survey: Survey, checksum: str = "") -> str:
        """Set the player up from an earlier survey. If the simulator no longer matches that, return how it differs."""
        player = self._player
        checksum = checksum or digest(player.loaded.episode, exact=True)
        player.limits = _limits(survey)
        try:
            fingerprint = self._data + first_episode(player, self._given.policy(survey.finishing[0]))
        except Failure as failure:
            return f"In the folder {printable(os.getcwd())}, {failure}"
        if fingerprint != survey.fingerprint:
            return (
                "If it draws its data when it is imported, seed that generator. If a file or package that it uses "
                "has changed, restore that, or give the simulator itself to use it as it is now."
            )
        player.formula.gave_values |= survey.uses_values
        if survey.error_model:
            # Python gives the same scores, should this machine's numba not compile it.
            with contextlib.suppress(Exception):
                player.compiled = CompiledEpisode(player.loaded, checksum, survey.error_model, BLOCK)
        return ""

    def _surveyed(self) -> Survey:
        """Survey the simulator. The result is cached: it takes seconds, and its timing sets a search's budgets."""
        given, loaded = self._given, self._player.loaded
        checksum = digest(loaded.episode, exact=True)
        versions = [importlib.metadata.version(name) for name in ("formulasmith", "numba", "numpy")]
        named = named_files(loaded.episode)
        name = digest(
            (checksum, self._data, named, list(given.variables), list(given.baselines.items()), versions),
            True,
        )
        path = cache_folder() / "simulators" / f"{name}.json"
        with contextlib.suppress(OSError, ValueError):
            survey = Survey.model_validate_json(path.read_bytes())
            if not (changed_files(survey.data_files) or self._adopt(survey, checksum)):
                return survey
        training = instances_of("train", len(loaded.instances)).tolist()
        survey = Surveyor(self._player, given.declared, training).survey(self._data, checksum)
        read = [path for path in (*map(os.path.abspath, named), *self._opened) if not self._opened.get(path)]
        survey = survey.model_copy(update={"data_files": file_digests(read)})
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(survey.model_dump_json(), "utf-8")
        return survey

    def survey(self) -> Survey:
        return self._survey

    def decisions(self, policy: Policy, turn: int) -> list[Array]:
        """A sample of the decisions that the policy meets on training episodes, or an empty list if it fails there."""
        self._enter(self._survey)
        self._player.limits = _limits(self._survey)
        try:
            return watch(
                self._player, policy, instances_of("train", self._survey.instances).tolist(), turn
            ).decisions
        except Failure:
            return []

    def play(self, policies: Sequence[Policy], episodes: Episodes, is_reported: bool) -> Outcomes:
        """Score the policies. Reported figures always get the generous limits, and others may get the tight ones."""
        self._enter(self._survey)
        player, survey, failures = self._player, self._survey, dict[int, str]()
        share = instances_of(episodes.split, survey.instances)
        instances = (
            share[np.arange(episodes.start, episodes.stop) % len(share)].tolist() if len(share) else []
        )
        seeds, outcomes = seeds_of(episodes), Outcomes.blank(len(policies), episodes.length)
        is_raced = not is_reported and episodes.split == "train"
        programs = encode([policy.formula for policy in policies], player.variables)
        for row, policy in enumerate(policies):
            player.limits = _limits(survey, tight=self._has_endless and not is_reported)
            player.use(policy, programs, row)
            # A race drops a candidate whose value was not finite, so its other episodes need not be played.
            fatal = [deciding.NANS, deciding.INFINITIES][: 1 if policy.baseline else 2] * is_raced
            try:
                outcomes.values[row] = player.scores(seeds, instances, fatal)
                outcomes.faults[row, [NAN, INFINITE, COMPUTED]] = BLOCK[
                    [deciding.NANS, deciding.INFINITIES, deciding.VALUES]
                ]
            except Failure as failure:
                self._require_the_formulas_fault(failure, policy)
                outcomes.values[row], failures[row] = np.nan, str(failure)
        if player.drew and not (survey.is_random or survey.instances):
            raise FormulasmithError(
                "The simulator draws from `rng` under some formulas only. Draw an episode's randomness at its start."
            )
        return outcomes._replace(failures=failures)

    def _require_the_formulas_fault(self, failure: Failure, policy: Policy) -> None:
        """Raise unless the failure is the formula's fault, in which case only that candidate is lost.

        The formula is blamed if the episode never ended, or if it may be the cause and the reference policy gets
        through the same episode.
        """
        if isinstance(failure, NeverEnded):
            self._has_endless = True
            return
        if failure.may_be_the_formulas_fault:
            policy = self._given.policy(self._survey.finishing[0])
            self._player.use(policy)
            try:
                self._player.python_score(*self._player.last_in_python)
                return
            except Failure as shared:
                failure = shared
        raise FormulasmithError(f"Under {policy}, {failure}")


def main() -> None:
    requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    # The standard streams go to the null device, so that a simulator's own I/O cannot corrupt the pickles.
    for stream in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    watchdog, files, loaded = Watchdog(), FileWatch(), dict[str, Served]()
    np.seterr(all="ignore")
    gc.set_threshold(20_000)  # Compiling makes many objects and few cycles.
    while requests.peek(1):
        with watchdog.job():
            key, to_load, method, arguments = pickle.load(requests)
            try:
                if to_load:
                    given, environment = to_load
                    os.environ.clear()
                    os.environ.update(environment)
                    with files.watching() as opened:
                        loaded[key] = Served(given, watchdog, opened)
                    gc.freeze()  # A full collection would look like a stalled episode.
                reply = getattr(loaded[key], method)(*arguments)
                if method == "survey":
                    loaded[given._replace(survey=reply).key] = loaded.pop(key)
            except FormulasmithError as error:
                reply = error
            except Exception:
                reply = RuntimeError(f"A worker process failed:\n{traceback.format_exc()}")
            pickle.dump(reply, replies)
            replies.flush()


if __name__ == "__main__":
    main()
