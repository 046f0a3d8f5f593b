"""A user's system: what its file declares, and what was learned by running it."""

import ast
import math
import multiprocessing
import os
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from formulasmith.errors import FormulasmithError, require_between
from formulasmith.evaluate.core.data_files import changed_files, file_digests, named_files, require_unchanged
from formulasmith.evaluate.core.digests import digest
from formulasmith.evaluate.core.own_code import (
    LOADING,
    Definitions,
    OwnCode,
    Program,
    untrusted,
    without_package,
)
from formulasmith.evaluate.core.pickling import PYTHON, pickled, unpickled
from formulasmith.evaluate.planning import dynamics
from formulasmith.evaluate.planning.compiling import CompiledStep, compile_step
from formulasmith.evaluate.planning.own_step import OwnStep
from formulasmith.evaluate.planning.survey import WALKS, StepSurvey, Transition, random_walks, survey
from formulasmith.evaluate.planning.systems import World
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.parsing import require_usable_names

MAX_ACTIONS = 1000
MAX_STATE_SIZE = 200
NAMES = ("step", "state_names", "actions", "discount", "starts", "variables", "horizon", "reward_bound")

_COMPILED: dict[str, CompiledStep] = {}
"""Compiled steps, keyed by the system's code and fingerprint, so that a process compiles each system once."""


class OwnSystem(OwnCode):
    """A user's system as a run stores it, with enough to show and export the run without executing the user's code."""

    incidental = ("compiles", "step_seconds", "pickled", "python")
    observed = ("survey", "checksum", "data_files")
    pickled: str = ""
    """A pickle of the system's objects, if it was given as objects and so has no source file."""
    python: str = ""
    checksum: str | None = None
    """A digest of the pickled objects' code and data, since equal objects can have different pickles."""
    data_files: dict[str, str] | None = None
    """A digest of each file whose path stands in the system's functions. None before format 5."""
    state_names: tuple[str, ...] = Field(min_length=1, max_length=MAX_STATE_SIZE)
    extras: tuple[str, ...] = Field(max_length=50)
    actions: tuple[Any, ...]
    """The actions in a form that JSON can hold. The step itself gets the user's original objects."""
    discount: float
    horizon: int
    reward_bound: float | None
    starts: tuple[tuple[float, ...], ...] = Field(min_length=1)
    samples_starts: bool
    compiles: bool = True
    step_seconds: float | None = Field(None, gt=0)
    """The measured time of a step, if it is far above the default estimate."""
    survey: StepSurvey | None = None
    """What random walks showed of the system. Runs of format 1 have no survey."""

    _folder: str | None = PrivateAttr(None)
    """The folder in which the code runs. It is None, which forbids running, unless the user gave or trusts the code."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_usable_names((*self.state_names, *self.extras), taken=("depth", "reward", "gain", "discount"))
        require_between("the number of actions", len(self.actions), 2, MAX_ACTIONS)
        require_between("discount", self.discount, 1e-9, 1)
        require_between("horizon", self.horizon, 1, math.inf)
        for start in self.starts:
            if len(start) != len(self.state_names):
                raise FormulasmithError(
                    f"The start {start} must have a number for each of {', '.join(self.state_names)}."
                )
        return self

    @staticmethod
    def load(given: Definitions) -> OwnSystem:
        if isinstance(given, Program):
            return OwnSystem._surveyed(given, given.code.model_dump(), str(given.folder))
        names = {name: given.names[name] for name in NAMES if given.names.get(name) is not None}
        stored = pickled(names, names.get("step"), "system")
        # The copy is what runs, so that a later change to a global variable cannot reach this problem.
        copy = Definitions(given.title, unpickled(stored, PYTHON, "system"))
        code = {"file_name": given.title, "source": "", "pickled": stored, "python": PYTHON}
        return OwnSystem._surveyed(copy, code | {"checksum": digest(copy.names, exact=True)}, ".")

    @staticmethod
    def _surveyed(program: Definitions, code: dict[str, Any], folder: str) -> OwnSystem:
        system = OwnSystem.of(**code, **_declared(program))
        system._folder = folder
        named = file_digests(named_files([program.names.get(name) for name in NAMES]))
        step, walked = system._tried(program)
        # A file that the walks changed is the system's output, and not its data.
        data_files = {name: named[name] for name in named if name not in changed_files(named)}
        system = system.model_copy(update={"survey": survey(step, walked), "data_files": data_files})
        return system.model_copy(update={"compiles": not system._compile(step, walked).why_not})

    def trusted(self) -> OwnSystem:
        """A runnable copy of the system. Its stored code is run in the working folder, and must behave as it did."""
        require_unchanged(self.data_files or {})
        code = self.model_dump(include={*OwnCode.model_fields, "pickled", "python", "checksum"})
        loaded = OwnSystem._surveyed(self._executed("."), code, os.getcwd())
        assert loaded.survey
        if self.survey and self.survey.fingerprint != loaded.survey.fingerprint:
            raise FormulasmithError(
                f"{self.file_name} behaves differently from when the run was made, so data or a package that it "
                "uses has changed. Restore that, or name the file itself to use it as it is now."
            )
        if self.survey or loaded.survey.reward_floor:
            return loaded.model_copy(
                update={"step_seconds": self.step_seconds, "data_files": self.data_files}
            )
        # A run of format 1 with no negative rewards is left without a survey, so that its stored figures still hold.
        trusted = self.model_copy()
        trusted._folder = loaded._folder
        return trusted

    def _executed(self, folder: str) -> Definitions:
        if self.pickled:
            return Definitions(self.file_name, unpickled(self.pickled, self.python, "system"))
        return Program(self, folder)

    @property
    def step(self) -> CompiledStep:
        if self._folder is None:
            raise untrusted(self.file_name)
        require_unchanged(self.data_files or {})
        with LOADING:
            return _COMPILED.get(self._key) or self._compile(*self._tried(self._executed(self._folder)))

    @property
    def _key(self) -> str:
        parts = (self.source, self.checksum, *self.modules.items(), *(self.data_files or {}).items())
        return f"{self.survey and self.survey.fingerprint} {hash(parts)}"

    def _tried(self, program: Definitions) -> tuple[OwnStep, list[Transition]]:
        """The user's step, and the transitions of its random walks."""
        step = OwnStep(program, len(self.state_names))
        if self.samples_starts:
            starts, again = (_drawn(step, np.random.default_rng(0), WALKS).tolist() for _ in range(2))
            if starts != again:
                raise FormulasmithError(
                    f"{self.file_name}: starts gave different states from the same generator. "
                    "Draw them only from the generator that it is given."
                )
        else:
            starts = [self.starts[walk * len(self.starts) // WALKS] for walk in range(WALKS)]
        with np.errstate(all="ignore"):
            return step, random_walks(step, starts, self.horizon)

    def _compile(self, step: OwnStep, walked: list[Transition]) -> CompiledStep:
        with LOADING:
            if self._key not in _COMPILED:
                _COMPILED[self._key] = compile_step(step, walked)
                if (
                    cause := _COMPILED[self._key].why_not
                ) and multiprocessing.current_process().name == "MainProcess":
                    slower = "so it runs in Python, about 100 times slower"
                    print(f"numba cannot compile {self.file_name} ({cause}), {slower}.", file=sys.stderr)
            return _COMPILED[self._key]

    @property
    def written_actions(self) -> tuple[Any, ...] | None:
        """The actions as an exported file can write them, or None if they have no literal form."""
        if self.survey:
            return self.survey.written_actions and ast.literal_eval(self.survey.written_actions)  # type: ignore[return-value]
        # Runs of format 1 stored an action faithfully only if it was a number or plain words.
        kept = all(re.fullmatch(r"(?!None$)[-+.\w ]+", str(action)) for action in self.actions)
        return self.actions if kept else None

    @property
    def system(self) -> World:
        return World(
            dynamics.OWN,
            self.state_names,
            self.actions,
            self.discount,
            self.horizon,
            self.reward_bound,
            self.step_seconds or (6e-8 if self.compiles else 1e-5),
            (lambda rng, count: _drawn(self.step.step, rng, count)) if self.samples_starts else None,
            {} if self.samples_starts else {"listed": np.array(self.starts)},
            self.extras,
            survey=self.survey,
        )


def _declared(program: Definitions) -> dict[str, Any]:
    names, file_name = program.names, program.title
    for name in ("step", "actions", "discount", "starts", "state_names"):
        if name not in names:
            raise FormulasmithError(
                f"{file_name} does not define `{name}`. "
                "A system needs step, actions, discount, starts and state_names."
            )
    starts, extras = names["starts"], names.get("variables", {})
    for name, wanted in (("actions", "a list"), ("state_names", "a list of names")):
        if not isinstance(names[name], Iterable) or isinstance(names[name], str):
            raise FormulasmithError(f"{file_name}: `{name}` must be {wanted}.")
    if isinstance(starts, list | tuple | np.ndarray) and any(map(np.isscalar, starts)):
        raise FormulasmithError(
            f"{file_name}: `starts` must be a list of states, as in [(0.0, 1.0)], or a function."
        )
    try:
        discount = float(names["discount"])
        return {
            "state_names": [*map(str, names["state_names"])],
            "extras": list(extras) if isinstance(extras, Mapping) else [],
            "actions": [_shown(action) for action in names["actions"]],
            "discount": discount,
            "horizon": names.get("horizon")
            or (math.ceil(math.log(0.01, discount)) if 0 < discount < 1 else 100),
            "reward_bound": names.get("reward_bound"),
            "starts": [
                _shown(start)
                for start in ([starts(np.random.default_rng(0))] if callable(starts) else starts)
            ],
            "samples_starts": callable(starts),
        }
    except Exception as error:
        raise FormulasmithError(
            f"{file_name}: cannot read its actions, discount and starts: {program.explained(error)}"
        ) from None


def _drawn(step: OwnStep, rng: np.random.Generator, count: int) -> Array:
    draw = step.program.names["starts"]
    try:
        return np.array([np.array(draw(rng), float) for _ in range(count)]).reshape(count, step.size)
    except Exception as error:
        raise FormulasmithError(
            f"{step.file_name}: starts failed with {step.program.explained(error)}"
        ) from None


def _shown(value: Any) -> Any:
    """The value in a form that JSON can hold. Objects of other types become their repr."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return [_shown(item) for item in value]
    if type(value) in (int, bool, str) or (type(value) is float and math.isfinite(value)):
        return value
    # An object's address and its module's number differ from one process to the next.
    return without_package(re.sub(r" at 0x\w+", "", repr(value)))
