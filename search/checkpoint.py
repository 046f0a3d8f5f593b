"""The state of a search between two generations, as a run stores it."""

from typing import NamedTuple, Self

from pydantic import Field, model_validator

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.model import Model
from formulasmith.evaluate.core.outcomes import Failures
from formulasmith.search import lineage

Members = tuple[int, ...]
"""A population's members, each as an index into `Checkpoint.origins`."""


class StoredPlan(NamedTuple):
    """A generation that was planned from an earlier state, and has not been merged yet."""

    island: int
    members: Members
    seen: tuple[int, int]
    """The start and stop of the slice of `Checkpoint.seen` that the generation was given."""
    work: float


class Checkpoint(Model):
    """Everything that the next generation depends on: the stored form of a `State`."""

    generations: int = Field(default=0, ge=0)
    work: float = 0.0
    candidates: int = 0
    complete_size: int = 0
    round: int = 0
    origins: tuple[lineage.Entry, ...] = ()
    """The members and their ancestors, parents first."""
    islands: tuple[Members, ...] = Field(default=((),), min_length=1)
    planned: tuple[StoredPlan, ...] = ()
    seen: tuple[int, ...] = ()
    """Recent fingerprints, each packed as `fingerprint << 8 | size` with the smallest size that had it."""
    incumbents: tuple[str, ...] = ()
    """The best formulas at the start of this round. Some of the round's probes come from their episodes."""
    failures: Failures = Failures()

    @model_validator(mode="after")
    def _check(self) -> Self:
        groups = (*self.islands, *(plan.members for plan in self.planned))
        if not (
            all(parent < place for place, (*_, parent) in enumerate(self.origins))
            and all(0 <= place < len(self.origins) for members in groups for place in members)
            and all(0 <= plan.island < len(self.islands) for plan in self.planned)
            and 0 <= self.round < 64
        ):
            raise FormulasmithError("its population does not fit together.")
        return self
