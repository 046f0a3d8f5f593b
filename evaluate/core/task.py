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
    """What a problem's score is called, and whether lower is better."""

    name: str
    minimise: bool

    @property
    def sign(self) -> int:
        """The factor that turns a score into a loss, for which lower is always better."""
        return 1 if self.minimise else -1


REGRET, RETURN = Objective("regret", True), Objective("return", False)


class Batching(NamedTuple):
    """The numbers of episodes that suit a simulator."""

    fewest: int = 32
    """The fewest episodes on which a race can tell a bad formula from a good one."""
    together: int = 1
    """How many episodes are played in lockstep, so that playing fewer saves no time."""
    at_once: int = 4096
    """The most episodes that one call of `play` should be given."""
    noise: float | None = None
    """The standard deviation of one episode's score as a share of the mean score, or None if it was not measured."""


class Task(Model):
    """A distribution of episodes on which formulas are scored. Each kind of problem is a subclass.

    At each decision, a formula gives a value to every option, such as an arm, an action or a tree's node. A subclass
    must define the seven abstract members, and the others have defaults. Its fields are stored with a run, and two
    tasks with the same fields are equal.
    """

    incidental: ClassVar[tuple[str, ...]] = ("name",)
    name: str = ""

    @property
    @abstractmethod
    def variables(self) -> Variables:
        """The variables that a formula may use, by name."""

    @property
    @abstractmethod
    def objective(self) -> Objective:
        """The name of an episode's score, and whether it is minimised."""

    @abstractmethod
    def play(
        self, policies: Sequence[Policy], episodes: Episodes, precision: str, reduce_variance: bool
    ) -> Outcomes:
        """Play every policy on every episode, and return the scores with shape (policies, episodes).

        An episode's random numbers must depend only on its seed, split and number, so that policies are compared under
        common random numbers. `precision` is "single" or "double". With `reduce_variance`, a value may be any unbiased
        estimate of its episode's score.
        """

    @abstractmethod
    def probes(self, options: int, seed: int, incumbents: Sequence[Formula] = ()) -> ProbeStates:
        """Reachable states on which formulas are screened and compared without playing an episode.

        Each variable has shape (options, 16). A task that records its probes from episodes must include episodes of the
        `incumbents`, the search's best formulas so far.
        """

    @abstractmethod
    def cost(self, policy: Policy | None = None, precision: str = "single") -> float:
        """Rough seconds for one episode of `policy`, or of a typical formula if that is None.

        Budgets are planned from this figure, so it must be the same whenever a run is opened.
        """

    @abstractmethod
    def make_baselines(self) -> Iterable[Family]:
        """Build the known policies that formulas are compared with. Callers use the cached `baselines`."""

    @abstractmethod
    def describe(self, split: Split = "all") -> str:
        """A short phrase that describes the split's problems to a reader of the results."""

    # A kind may refine how it is searched and reported.

    @property
    def settings(self) -> dict[str, Any]:
        """The current value of each setting that a user can change, by keyword. Callers ignore any other keys."""
        return {name: getattr(self, name) for name in type(self).model_fields}

    @property
    def baseline_meanings(self) -> Mapping[str, str]:
        """A sentence that explains each baseline, by the baseline's name."""
        return {}

    @property
    def search_variables(self) -> tuple[str, ...]:
        """The names of the variables that a search uses by default."""
        return tuple(self.variables)

    @property
    def compared_baselines(self) -> tuple[str, ...]:
        """The names of the baselines that a search's table of results includes."""
        return tuple(self.baselines)

    @property
    def yardsticks(self) -> tuple[str, ...]:
        """The names of the baselines whose best score divides this problem's scores in a mixture.

        Changing this list changes the meaning of the figures in stored runs.
        """
        return self.compared_baselines

    @property
    def rising(self) -> tuple[str, ...]:
        """The variables in which every searched formula must be non-decreasing."""
        return ()

    @property
    def cheaper_way(self) -> str:
        """A sentence that suggests an alternative when episodes are too slow for a search, or "" for none."""
        return ""

    def probing_cost(self, states: int) -> float:
        """Rough seconds for a process's first call of `probes` for this many states, or 0 if that is negligible."""
        return 0.0

    def sampling(self, split: Split) -> Sampling:
        """How the split's episodes depend on each other, for standard errors. By default they are independent."""
        return Sampling()

    @property
    def batching(self) -> Batching:
        """The numbers of episodes that suit this problem's simulator."""
        return Batching()

    @property
    def duration(self) -> tuple[str, int] | None:
        """The name and value of the setting that lengthens an episode, if any. A report plots scores against it."""
        return None

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know about how the problem was set up."""
        return []

    @property
    def why_no_winner(self) -> str:
        """A sentence on why differences between policies mean nothing on this problem, or "" if they do matter."""
        return ""

    def raised(self, states: dict[str, Array], variable: str) -> dict[str, Array]:
        """A copy of `states` with `variable` slightly higher, to test whether a formula rises with it.

        Override this if other variables depend on that one and must move with it.
        """
        values = states[variable]
        return states | {variable: values + 0.01 * (values.max() - values.min() or 1)}

    def changed(self, **settings: Any) -> Task:
        """A copy with a user's `settings` applied. Override this if some settings are not simply fields."""
        return self.with_fields(**settings)

    def with_fields(self, **fields: Any) -> Self:
        """A validated copy with these fields replaced. Fields that were never set take their defaults afresh."""
        return self.of(**{name: getattr(self, name) for name in self.model_fields_set} | fields)

    @property
    def has_own_code(self) -> bool:
        """Whether a run stores a user's code for this problem, and so needs --trust-code to play it."""
        return False

    def trusted(self) -> Task:
        """The same task, allowed to execute a user's code that was read from a run record."""
        return self

    def resuming(self, stored: Task) -> Task:
        """This task with the measurements, such as timings, of `stored`, the same problem as a run recorded it.

        Measuring again would give other figures, and so change the resumed search.
        """
        return self

    # A kind may add capabilities.

    @property
    def exact(self) -> ExactScorer:
        """The scorer that computes expected scores without sampling. The default covers no policy."""
        return ExactScorer()

    def best_possible(self) -> float | None:
        """The expected score that no policy can beat, or None if it is unknown or slow to compute."""
        return None

    @property
    def stress_test(self) -> StressTest:
        """The scenarios that `stress` plays. The default has only the problem as given."""
        return StressTest(self)

    @property
    def tracer(self) -> Tracer | None:
        """The tracer that gives `curves` its regret at each step, or None if the problem has no such curves."""
        return None

    @property
    def explainer(self) -> Explainer:
        """The warnings and figures that `inspect` and `report` add for this kind of problem."""
        return Explainer()

    def can_export(self, policy: Policy) -> bool:
        """Whether the policy's rule can be exported. By default only a formula that is played greedily can."""
        return policy.rule == GREEDY

    def standalone(self, policy: Policy) -> Standalone | Functions:
        """The class or functions, and their settings, that an exported file holds besides the formula."""
        raise FormulasmithError("This problem has no class to export. Use --to numpy for the formula alone.")

    # The rest follows from the above.

    @property
    def parts(self) -> tuple[Task, ...]:
        """A mixture's members, or else this task alone. The first represents the whole in pictures and exports."""
        return (self,)

    @functools.cached_property
    def baselines(self) -> dict[str, Family]:
        """The families from `make_baselines`, by name."""
        return {family.name: family for family in self.make_baselines()}

    def used_variables(self, formula: Formula) -> tuple[str, ...]:
        """The variables that the formula uses, in the order in which an exported function takes them."""
        return tuple(name for name in self.variables if name in formula.expand().variables)

    def settings_of(self, policy: Policy) -> dict[str, float]:
        """The parameter values that a baseline's rule takes, by name. A greedy policy has none."""
        names = self.baselines[policy.baseline].parameters if policy.settings else ()
        return dict(zip(names, policy.settings, strict=False))

    def family(self, text: str, free_constants: bool = False) -> Family:
        """Read a formula or a baseline. With `free_constants`, names such as `c` become tunable parameters."""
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
        if policy.baseline not in self.baselines:
            raise FormulasmithError(
                f"{policy.baseline} is not a baseline of this problem: {self.describe()}. "
                "If it comes from a run, give that run as the problem, so that its settings apply."
            )
        return replace(self.baselines[policy.baseline], played=policy.played).policy(dict(policy.given))

    @functools.cached_property
    def digest(self) -> bytes:
        """A hash of the task's fields, which decides equality."""
        return hashlib.sha256(self.model_dump_json().encode()).digest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Task) and self.digest == other.digest
