"""The state of a search between two generations, as a run stores it."""

from typing import NamedTuple, Self

from pydantic import Field, model_validator

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.model import Model
from formulasmith.evaluate.core.outcomes import Failures
from formulasmith.search import lineage

Members = tuple[int, ...]
"""Each one's place among the origins."""


class StoredPlan(NamedTuple):
    """A generation that was planned from an earlier state, and has not been merged yet."""

    island: int
    members: Members
    seen: tuple[int, int]
    """The range of the checkpoint's fingerprints that it knows."""
    work: float


class Checkpoint(Model):
    """All that the next generation depends on."""

    generations: int = Field(default=0, ge=0)
    work: float = 0.0
    candidates: int = 0
    complete_size: int = 0
    round: int = 0
    origins: tuple[lineage.Entry, ...] = ()
    islands: tuple[Members, ...] = Field(default=((),), min_length=1)
    planned: tuple[StoredPlan, ...] = ()
    seen: tuple[int, ...] = ()
    """Fingerprints, each with the size of the smallest formula that had it in its lowest byte."""
    incumbents: tuple[str, ...] = ()
    """The best formulas at the start of this round, whose episodes gave some of its probes."""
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
