"""The state of a search between two generations."""

from typing import Self

from pydantic import Field, model_validator

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.model import Model
from formulasmith.evaluate.core.outcomes import Failures
from formulasmith.search import lineage


class Checkpoint(Model):
    """All that the next generation depends on."""

    generations: int = 0
    work: float = 0.0
    tuning_work: float = 0.0
    candidates: int = 0
    complete_size: int = 0
    round: int = 0
    origins: tuple[lineage.Entry, ...] = ()
    islands: tuple[tuple[tuple[int, bool], ...], ...] = Field(default=((),), min_length=1)
    """Each member's place among the origins, and whether its constants were tuned."""
    seen: tuple[int, ...] = ()
    """Fingerprints, each with the size of the smallest formula that had it in its lowest byte."""
    incumbents: tuple[str, ...] = ()
    """The best formulas at the start of this round, whose episodes gave some of its probes."""
    failures: Failures = Failures()

    @model_validator(mode="after")
    def _check(self) -> Self:
        members = [place for island in self.islands for place, _ in island]
        ordered = all(parent < place for place, (*_, parent) in enumerate(self.origins))
        if not (
            ordered and all(0 <= place < len(self.origins) for place in members) and 0 <= self.round < 64
        ):
            raise FormulasmithError("its population does not fit together.")
        return self
