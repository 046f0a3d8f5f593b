"""The Task: all that a search knows about a problem."""

import functools
import hashlib
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from formulasmith.errors import FormulasmithError, require_between
from formulasmith.evaluate.model import Model
from formulasmith.evaluate.policies import Family, Policy, read_family
from formulasmith.formulas.exporting import Standalone
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array

Split = Literal["train", "validation", "test", "all"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test", "all")


MAX_SEED = (1 << 63) - 1
MAX_EPISODES = 20_000_000
EDGE_ROWS = 6
"""The first rows of a task's `states` may be extremes, and the others are typical."""


def require_sampling(seed: int, episodes: int | None = None) -> None:
    require_between("seed", seed, 0, MAX_SEED)
    if episodes is not None:
        require_between("episodes", episodes, 2, MAX_EPISODES)


def spread_counts(rng: np.random.Generator, shape: tuple[int, int], most: Array) -> Array:
    """From 1 to each column's `most`, evenly in the logarithm. The edge rows have those two ends."""
    spread = rng.random(shape)
    spread[: EDGE_ROWS // 2], spread[EDGE_ROWS // 2 : EDGE_ROWS] = 0, 1
    return np.round(most**spread)


class Episodes(NamedTuple):
    """A range of seeded episodes. An episode is the same in every range that holds it."""

    seed: int
    split: Split
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    def part(self, start: int, stop: int) -> "Episodes":
        """Counting from its own first episode."""
        return self._replace(start=self.start + start, stop=self.start + stop)

    def blocks(self, size: int) -> Iterator[tuple[np.random.Generator, Array]]:
        """The whole blocks that cover the range: each one's own generator, and its episodes' numbers."""
        for block in range(self.start // size, -(-self.stop // size)):
            rng = np.random.default_rng([self.seed, SPLITS.index(self.split), block])
            yield rng, np.arange(block * size, (block + 1) * size)

    def drawn(self, size: int, draw: Callable[[np.random.Generator, Array], Array]) -> Array:
        """One row an episode, from `draw(generator, numbers)` on whole blocks."""
        rows = np.concatenate([draw(*block) for block in self.blocks(size)])
        return np.ascontiguousarray(rows[self.start % size :][: self.length])

    def keys(self) -> Array:
        """To each episode's luck, for the simulators that take one integer. Starts use other blocks."""
        return self._replace(start=self.start + (1 << 40), stop=self.stop + (1 << 40)).drawn(
            4096, lambda rng, numbers: rng.integers(0, 1 << 62, len(numbers))
        )


class Scores(NamedTuple):
    values: Array
    """(policies, episodes): regret or return."""
    faults: Array
    """(policies, 3): how many of a formula's values were NaN, how many infinite, and how many there were."""

    @staticmethod
    def blank(policies: int, episodes: int) -> "Scores":
        return Scores(np.zeros((policies, episodes)), np.zeros((policies, 3), np.int64))

    @property
    def finite(self) -> Array:
        return self.faults[:, :2].sum(axis=1) == 0  # type: ignore[no-any-return]


class Task(Model):
    """A family of problems on which formulas are scored."""

    name: str = ""

    @property
    def measure(self) -> str:
        """What a score is called."""
        return "regret" if self.lower_is_better else "return"

    @property
    def lower_is_better(self) -> bool:
        return False

    @property
    @abstractmethod
    def variables(self) -> tuple[str, ...]:
        """The names that a formula may use."""

    @property
    def search_variables(self) -> tuple[str, ...]:
        """Those that a search uses by default."""
        return self.variables

    @property
    def duration(self) -> tuple[str, int] | None:
        """The setting that makes an episode longer, and its value. A report plots the score against it."""
        return None

    @property
    def dials(self) -> tuple[float, ...]:
        """Constants that a search first tries in the variables that take one."""
        return ()

    def changed(self, **settings: Any) -> Self:
        return self.of(**{name: getattr(self, name) for name in self.model_fields_set} | settings)

    def trusted(self) -> "Task":
        """The same task, allowed to execute a user's code that was read from a run record."""
        return self

    @property
    def identities(self) -> dict[str, Formula]:
        """Variables that can be written with others, which may give a formula a plainer form."""
        return {}

    @abstractmethod
    def make_baselines(self) -> Iterable[Family]: ...

    @functools.cached_property
    def baselines(self) -> dict[str, Family]:
        return {family.name: family for family in self.make_baselines()}

    @property
    @abstractmethod
    def rivals(self) -> tuple[str, ...]:
        """The baselines that a search's results are compared with."""

    @abstractmethod
    def describe(self) -> str: ...

    def describe_split(self, split: Split) -> str:
        """As `describe`, but counting only the experiments or starts that the split has."""
        return self.describe()

    @property
    def parts(self) -> "tuple[Task, ...]":
        """The single problems that it consists of. The first stands for it in pictures and exports."""
        return (self,)

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know about how the problem was set up."""
        return []

    @property
    def why_no_winner(self) -> str:
        """Why differences between policies mean nothing on this problem, if that is so."""
        return ""

    @abstractmethod
    def play(self, policies: Sequence[Policy], episodes: Episodes, precision: str, smooth: bool) -> Scores:
        """With `smooth`, a value may be any unbiased estimate of its episode's score."""

    @abstractmethod
    def cost(self, policy: Policy | None = None) -> float:
        """Rough seconds for one episode in single precision. Budgets use it, so it must not be timed."""

    @property
    def double_cost(self) -> float:
        """How many times as much double precision costs. 1 if the task always uses it."""
        return 1.0

    def cost_in_double(self, policy: Policy | None = None) -> float:
        return self.cost(policy) * self.double_cost

    @property
    def episodes_at_once(self) -> int:
        """The most that one call of `play` should be given."""
        return 4096

    @property
    def episodes_together(self) -> int:
        """How many are played in lockstep, so that fewer take as long."""
        return 1

    @property
    def fewest_episodes(self) -> int:
        """On which a race can tell a bad formula from a good one."""
        return 32

    def fixed_episodes(self, split: Split) -> int | None:
        """If the split is a fixed list of episodes without chance, their number."""
        return None

    def is_sample(self, split: Split) -> bool:
        """Whether the split's episodes stand for others, so that their mean has an error."""
        return not self.fixed_episodes(split) or bool(self.distinct_problems(split))

    def distinct_problems(self, split: Split) -> int | None:
        """If episode e replays problem `e % count` of a sample of problems, that count."""
        return None

    @property
    def training_run(self) -> int:
        """How many training episodes in a row share a part of their draw."""
        return 1

    def clusters(self, episodes: Episodes) -> list[Array]:
        """For each way in which episodes depend on each other, a label that the dependent ones share."""
        if count := self.distinct_problems(episodes.split):
            return [np.arange(episodes.start, episodes.stop) % count]
        if episodes.split == "train" and self.training_run > 1:
            return [np.arange(episodes.start, episodes.stop) // self.training_run]
        return []

    @abstractmethod
    def states(self, options: int, seed: int) -> dict[str, Array]:
        """Reachable states, edge states included, each variable with shape (options, 16).

        The states of a column could compete in one decision.
        """

    def raised(self, states: dict[str, Array], variable: str) -> dict[str, Array]:
        """The states with one variable a little higher, and those that depend on it in step."""
        return states | {variable: states[variable] + 0.01 * (np.ptp(states[variable]) or 1)}

    @property
    def exact_cost(self) -> float:
        """Rough seconds for one formula's noise-free score; infinite if there is none."""
        return math.inf

    def has_exact(self, policy: Policy) -> bool:
        return False

    def exact(self, policies: Sequence[Policy], precision: str) -> Scores:
        """Expected scores, as a single episode."""
        raise FormulasmithError("Exact scores exist only for two Bernoulli arms. Leave out --exact.")

    def best_possible(self) -> float | None:
        """The score that no policy beats, where it is quick to compute."""
        return None

    @abstractmethod
    def standalone(self, formula: Formula) -> Standalone:
        """What an exported file's class `Policy` is made from."""

    def joint_settings(self, each: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Settings with which one exported class serves several problems, given each one's own."""
        return {}

    def family(self, text: str, free_constants: bool = False) -> Family:
        return read_family(text, self.baselines, self.variables, free_constants)

    def policy(self, policy: str | Formula) -> Policy:
        if isinstance(policy, Formula):
            policy.require_variables(self.variables)
            return Policy(policy)
        return self.family(policy).policy()

    @functools.cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.model_dump_json().encode()).digest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Task) and self.digest == other.digest
