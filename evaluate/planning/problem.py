"""What the two planners' problems share: a system, a budget, and the states that episodes start from."""

import functools
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self, cast

import numpy as np
from pydantic import BeforeValidator, model_validator

from formulasmith.errors import FormulasmithError, require_between, require_choice
from formulasmith.evaluate.core.episodes import Episodes, Sampling, Split
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.task import RETURN, Objective, Task
from formulasmith.evaluate.planning import dynamics, systems
from formulasmith.evaluate.planning.baselines import MEANINGS
from formulasmith.evaluate.planning.dynamics import ACTION, DONE, REWARD, STATE_ROW, Dynamics, step_batch
from formulasmith.evaluate.planning.own_system import OwnSystem
from formulasmith.evaluate.planning.settings import PLANNING
from formulasmith.evaluate.planning.stress import PlanningStressTest
from formulasmith.evaluate.planning.systems import World
from formulasmith.formulas.interpreter import Array, Programs
from formulasmith.formulas.jit import kernel
from formulasmith.formulas.program import encode, whole_lanes

MAX_TREE_NUMBERS = 8_000_000
"""The limit on budget × actions × (state size + 8). A thread holds 16 trees of that many doubles."""
MAX_HORIZON = 1_000_000
FEWEST_TO_HOLD_OUT = 12
_BLOCK = 64


def _read_initial(value: Any) -> Any:
    if isinstance(value, str) and re.search(r"\d", value):
        return [state.strip("()[] ").split(",") for state in value.split(";")]
    is_one_state = isinstance(value, list | tuple) and value and isinstance(value[0], int | float)
    return [value] if is_one_state else value


class PlanningTask(Task):
    system: str | OwnSystem
    budget: int
    horizon: int | None = None
    initial: Annotated[str | tuple[tuple[float, ...], ...] | None, BeforeValidator(_read_initial)] = None
    """The starts that scores are reported on: a list of them, a named list, or "random"."""

    @model_validator(mode="after")
    def _check_planning(self) -> Self:
        each = len(self.world.actions) * (len(self.world.state_names) + 8)
        require_between("budget", self.budget, 1, MAX_TREE_NUMBERS // each)
        require_between("horizon", self.steps, 1, MAX_HORIZON)
        if isinstance(self.initial, str):
            require_choice(
                "list of starts", self.initial, [*self.world.starts, *["random"] * bool(self.world.sample)]
            )
        elif self.initial is not None:
            if {len(start) for start in self.initial} != {len(self.world.state_names)}:
                raise FormulasmithError(
                    f"Each initial state needs a number for each of {', '.join(self.world.state_names)}."
                )
            if (
                self.world.code == dynamics.HIV
                and not 0 <= np.min(self.initial) <= np.max(self.initial) <= 1e7
            ):
                raise FormulasmithError("HIV's initial counts must be between 0 and 1e7.")
        return self

    @property
    def world(self) -> World:
        if isinstance(self.system, OwnSystem):
            return self.system.system
        require_choice("system", self.system, systems.BUILT_IN)
        return systems.BUILT_IN[self.system]

    @property
    def steps(self) -> int:
        return self.world.horizon if self.horizon is None else self.horizon

    @property
    def duration(self) -> tuple[str, int]:
        return "horizon", self.steps

    @property
    def objective(self) -> Objective:
        return RETURN

    @property
    def settings(self) -> dict[str, Any]:
        initial = self.initial or next(iter(self.world.starts), "random")
        return super().settings | {
            "horizon": self.steps,
            "planner": super().settings["kind"],
            "initial": initial,
        }

    @property
    def baseline_meanings(self) -> Mapping[str, str]:
        return MEANINGS

    @property
    def stress_test(self) -> PlanningStressTest:
        return PlanningStressTest(self)

    def changed(self, **settings: Any) -> Task:
        if "planner" not in settings or self.system == "function-search":
            return self.with_fields(**settings)
        require_choice("planner", planner := str(settings.pop("planner")), ("best-first", "mcts"))
        fields = {name: getattr(self, name) for name in self.model_fields_set - {"kind"}}
        return cast(Task, PLANNING.resolve(PLANNING.tasks[planner])(**fields | settings))

    @property
    def has_own_code(self) -> bool:
        return isinstance(self.system, OwnSystem)

    def trusted(self) -> Task:
        return self.with_fields(system=self.system.trusted()) if isinstance(self.system, OwnSystem) else self

    def resuming(self, stored: Task) -> Task:
        assert isinstance(stored, PlanningTask)
        if isinstance(self.system, OwnSystem) and isinstance(stored.system, OwnSystem):
            return self.with_fields(
                system=self.system.model_copy(update={"step_seconds": stored.system.step_seconds})
            )
        return self

    def listed_starts(self, split: Split) -> Array | None:
        """The split's fixed starts, of shape (count, state size), or None if they are drawn at random."""
        world, reported = self.world, split in ("test", "all")
        if self.initial == "random" or (world.sample and not reported):
            return None
        if isinstance(self.initial, tuple) and reported:
            return np.array(self.initial)
        listed = (
            world.starts[self.initial]
            if isinstance(self.initial, str)
            else next(iter(world.starts.values()), None)
        )
        if world.sample or listed is None or len(listed) < FEWEST_TO_HOLD_OUT or split == "all":
            return listed
        turn = np.random.default_rng(0).permutation(len(listed)) % 4
        return np.array(listed[{"train": turn < 2, "validation": turn == 2, "test": turn == 3}[split]])

    def sampling(self, split: Split) -> Sampling:
        """A split that holds only part of the user's list of starts is treated as a sample of problems."""
        listed, every = self.listed_starts(split), self.listed_starts("all")
        is_share = listed is not None and every is not None and not np.array_equal(listed, every)
        return Sampling(periods=(len(listed),) if listed is not None and is_share else ())

    def starts(self, episodes: Episodes) -> Array:
        return _starts(self, episodes)

    def draw_starts(self, rng: np.random.Generator, split: Split, numbers: Array) -> Array:
        listed = self.listed_starts(split)
        if listed is not None:
            return np.array(listed[numbers % len(listed)], float)
        assert self.world.sample
        return self.world.sample(rng, len(numbers))

    def describe_world(self, split: Split) -> str:
        listed = self.listed_starts(split)
        starts = "random starts" if listed is None else f"{len(listed):,} start{'s' * (len(listed) > 1)}"
        named = self.initial or next(iter(self.world.starts), "")
        starts += f" ({named})" if isinstance(named, str) and named not in ("", "random", "listed") else ""
        return f"{len(self.world.actions)} actions, discount {self.world.discount:g}, horizon {self.steps:,}, {starts}"

    @property
    def notes(self) -> list[str]:
        notes = []
        if isinstance(self.system, OwnSystem) and not self.system.compiles:
            notes.append("numba could not compile the step function, so it runs in Python.")
        if isinstance(self.system, OwnSystem) and self.system.modules:
            notes.append(f"The problem includes {', '.join(self.system.modules)}, which a run stores too.")
        listed = self.listed_starts("all")
        if self.world.sample and listed is not None:
            notes.append("A search trains and chooses on other, random starts.")
        elif listed is not None and len(listed) < FEWEST_TO_HOLD_OUT:
            notes.append(
                "There are too few starts to hold some out, so a search's figures are for starts that it trained on."
            )
        return notes

    @property
    def model(self) -> Dynamics:
        world = self.world
        own = self.system.step if isinstance(self.system, OwnSystem) else None
        addresses = (own.address, own.step.address) if own else (0, 0)
        size = world.start_size or len(world.state_names)
        return Dynamics(world.code, *addresses, size, len(world.extras), len(world.actions), world.discount)

    def new_scratch(self) -> Array:
        return np.zeros(self.model.state_size + self.model.extras + 4)

    def require_success(self, succeeded: bool, scratch: Array) -> None:
        """Raise the error of the user's step if a kernel failed, from the state and action it left in `scratch`."""
        if not succeeded:
            assert isinstance(self.system, OwnSystem)
            size = self.model.state_size
            raise self.system.step.step.failure_at(scratch[:size].tolist(), int(scratch[size]))

    @np.errstate(all="ignore")
    def step(self, states: Array, actions: Array) -> tuple[Array, Array, Array]:
        """Step states of shape (count, size). Return the next states with their extras, the rewards, and `done`."""
        model, count, scratch = self.model, len(states), self.new_scratch()
        batch = np.zeros((STATE_ROW + model.state_size + model.extras + 1, whole_lanes(count)))
        batch[ACTION, :count], batch[STATE_ROW : STATE_ROW + model.state_size, :count] = actions, states.T
        self.require_success(_step(model, batch.ravel(), batch.shape[1], count, scratch), scratch)
        return batch[STATE_ROW:-1, :count].T, batch[REWARD, :count], batch[DONE, :count] != 0

    def planner_settings(self) -> dict[str, Any]:
        """The class attributes that both exported planners need."""
        world, own = self.world, self.system if isinstance(self.system, OwnSystem) else None
        takes_lists = not world.survey or world.survey.takes_lists
        return {
            "actions": own.written_actions if own else world.actions,
            "discount": world.discount,
            "budget": self.budget,
            "state_types": ("array", "list")[: 1 + takes_lists] if own else (),
        }

    @property
    def row_names(self) -> tuple[str, ...]:
        """What a formula calls each row of the simulator's memory."""
        return dynamics.VARIABLES

    @abstractmethod
    def simulate(self, programs: Programs, episodes: Episodes, scratch: Array, scores: Outcomes) -> bool: ...

    @np.errstate(all="ignore")
    def play(
        self, policies: Sequence[Policy], episodes: Episodes, precision: str, reduce_variance: bool
    ) -> Outcomes:
        """Play the episodes, always in double precision: rounding would change ties and chaotic trajectories."""
        scores = Outcomes.blank(len(policies), episodes.length)
        scratch = self.new_scratch()
        self.require_success(
            self.simulate(encode([p.formula for p in policies], self.row_names), episodes, scratch, scores),
            scratch,
        )
        return scores


@kernel
def _step(model: Dynamics, batch: Array, stride: int, count: int, scratch: Array) -> bool:
    return step_batch(model, batch, stride, count, scratch)


@functools.lru_cache(maxsize=64)
def _starts(task: PlanningTask, episodes: Episodes) -> Array:
    return episodes.drawn(_BLOCK, lambda rng, numbers: task.draw_starts(rng, episodes.split, numbers))
