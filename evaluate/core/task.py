"""The Task: all that the rest of the library knows about a problem."""

import functools
import hashlib
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.capabilities import ExactScorer, Explainer, StressTest, Tracer
from formulasmith.evaluate.core.episodes import Episodes, Sampling, Split
from formulasmith.evaluate.core.model import Model
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import GREEDY, Family, Policy, read_family
from formulasmith.evaluate.core.probes import ProbeStates
from formulasmith.formulas.exporting import Functions, Standalone
from formulasmith.formulas.formula import Formula, text_of
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.tree import Parametrised
from formulasmith.formulas.variables import Variables


class Objective(NamedTuple):
    name: str
    minimise: bool

    @property
    def sign(self) -> int:
        """A score times this is a loss."""
        return 1 if self.minimise else -1


REGRET, RETURN = Objective("regret", True), Objective("return", False)


class Batching(NamedTuple):
    """The numbers of episodes that suit a simulator."""

    fewest: int = 32
    """On which a race can tell a bad formula from a good one."""
    together: int = 1
    """How many are played in lockstep, so that fewer take as long."""
    at_once: int = 4096
    """The most that one call of `play` should be given."""
    noise: float | None = None
    """An episode's deviation as a share of the mean score, if it was measured."""


class Task(Model):
    """A family of problems on which formulas are scored. A kind of problem defines the abstract members."""

    incidental: ClassVar[tuple[str, ...]] = ("name",)
    name: str = ""

    @property
    @abstractmethod
    def variables(self) -> Variables:
        """What a formula may use."""

    @property
    @abstractmethod
    def objective(self) -> Objective: ...

    @abstractmethod
    def play(
        self, policies: Sequence[Policy], episodes: Episodes, precision: str, reduce_variance: bool
    ) -> Outcomes:
        """With `reduce_variance`, a value may be any unbiased estimate of its episode's score."""

    @abstractmethod
    def probes(self, options: int, seed: int, incumbents: Sequence[Formula] = ()) -> ProbeStates:
        """Reachable states. If they are recorded from episodes, those of the `incumbents` are among them."""

    @abstractmethod
    def cost(self, policy: Policy | None = None, precision: str = "single") -> float:
        """Rough seconds for one episode. Budgets use it, so it must be the same whenever a run is opened."""

    @abstractmethod
    def make_baselines(self) -> Iterable[Family]: ...

    @abstractmethod
    def describe(self, split: Split = "all") -> str: ...

    # A kind may refine how it is searched and reported.

    @property
    def settings(self) -> dict[str, Any]:
        """The values of the settings that a user can change, by their keywords. Other keys are ignored."""
        return {name: getattr(self, name) for name in type(self).model_fields}

    @property
    def baseline_meanings(self) -> Mapping[str, str]:
        """A sentence for each baseline, by its name."""
        return {}

    @property
    def search_variables(self) -> tuple[str, ...]:
        """Those that a search uses by default."""
        return tuple(self.variables)

    @property
    def compared_baselines(self) -> tuple[str, ...]:
        """Those in a search's table."""
        return tuple(self.baselines)

    @property
    def yardsticks(self) -> tuple[str, ...]:
        """The baselines whose best is the problem's unit in a mixture. Stored runs' figures rest on this list."""
        return self.compared_baselines

    @property
    def rising(self) -> tuple[str, ...]:
        """Variables as which a searched formula must never fall."""
        return ()

    @property
    def cheaper_way(self) -> str:
        """What to do in place of a search whose episodes are too slow."""
        return ""

    def probing_cost(self, states: int) -> float:
        """Rough seconds for a process's first `probes` of so many states, where that is not negligible."""
        return 0.0

    def sampling(self, split: Split) -> Sampling:
        return Sampling()

    @property
    def batching(self) -> Batching:
        return Batching()

    @property
    def duration(self) -> tuple[str, int] | None:
        """The setting that makes an episode longer, and its value. A report plots the score against it."""
        return None

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know about how the problem was set up."""
        return []

    @property
    def why_no_winner(self) -> str:
        """Why differences between policies mean nothing on this problem, if that is so."""
        return ""

    def raised(self, states: dict[str, Array], variable: str) -> dict[str, Array]:
        """The states with one variable a little higher, and those that depend on it in step."""
        values = states[variable]
        return states | {variable: values + 0.01 * (values.max() - values.min() or 1)}

    def changed(self, **settings: Any) -> "Task":
        return self.with_fields(**settings)

    def with_fields(self, **fields: Any) -> Self:
        return self.of(**{name: getattr(self, name) for name in self.model_fields_set} | fields)

    @property
    def has_own_code(self) -> bool:
        """Whether a run stores a user's code for this problem, and so needs --trust-code to play it."""
        return False

    def trusted(self) -> "Task":
        """The same task, allowed to execute a user's code that was read from a run record."""
        return self

    def resuming(self, stored: "Task") -> "Task":
        """With whatever was measured when `stored`, the same problem in a run, was first loaded."""
        return self

    # A kind may add capabilities.

    @property
    def exact(self) -> ExactScorer:
        return ExactScorer()

    def best_possible(self) -> float | None:
        """The score that no policy beats, where it is quick to compute."""
        return None

    @property
    def stress_test(self) -> StressTest:
        return StressTest(self)

    @property
    def tracer(self) -> Tracer | None:
        return None

    @property
    def explainer(self) -> Explainer:
        return Explainer()

    def can_export(self, policy: Policy) -> bool:
        return policy.rule == GREEDY

    def standalone(self, policy: Policy) -> Standalone | Functions:
        """What an exported file is made from, besides the formula."""
        raise FormulasmithError("This problem has no class to export. Use --to numpy for the formula alone.")

    # The rest follows from the above.

    @property
    def parts(self) -> "tuple[Task, ...]":
        """The single problems that it consists of. The first stands for it in pictures and exports."""
        return (self,)

    @functools.cached_property
    def baselines(self) -> dict[str, Family]:
        return {family.name: family for family in self.make_baselines()}

    def used_variables(self, formula: Formula) -> tuple[str, ...]:
        """In the order in which an exported function takes them."""
        return tuple(name for name in self.variables if name in formula.expand().variables)

    def settings_of(self, policy: Policy) -> dict[str, float]:
        """The numbers of a baseline's rule, by name."""
        names = self.baselines[policy.baseline].parameters if policy.settings else ()
        return dict(zip(names, policy.settings, strict=False))

    def family(self, text: str, free_constants: bool = False) -> Family:
        return read_family(text, self.baselines, self.variables, free_constants)

    def policy(self, policy: Any) -> Policy:
        """The policy for text, a Formula, or anything else that `text_of` takes.

        A Policy that is a baseline of a similar problem keeps its given parameters, and takes this one's defaults.
        """
        if isinstance(policy, Formula):
            policy.require_variables(self.variables)
            for node in policy.nodes:
                if isinstance(node, Parametrised) and not self.variables[node.variable].parameters:
                    raise FormulasmithError(f"{node.variable} takes no parameter. Write a product with *.")
            return Policy(policy)
        if not isinstance(policy, Policy):
            return self.family(text_of(policy)).policy()
        if not policy.baseline:
            return policy
        return replace(self.baselines[policy.baseline], played=policy.played).policy(dict(policy.given))

    @functools.cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.model_dump_json().encode()).digest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Task) and self.digest == other.digest
