"""Proposing a generation's candidates: new formulas that are defined everywhere and behave in a new way."""

from collections.abc import Mapping
from random import Random
from typing import NamedTuple

from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.grammar.grammar import Grammar
from formulasmith.search.lineage import Lineage
from formulasmith.search.population import Population
from formulasmith.search.screening import Screen
from formulasmith.search.variation import Variation

_STARVING = 0.03
"""If a smaller share of the proposals than this looks new on recorded probes, their values are compared instead."""
GIVEN = "given"
"""The name of the move for a formula that the user gave as a start."""

Births = dict[Formula, tuple[str, Lineage]]
"""Candidates, each with the name of the move that made it and its parent's lineage."""


class Breeder(NamedTuple):
    """Makes `proposals` candidates at a time, at random or from parents, and filters out those that are not new."""

    grammar: Grammar
    screen: Screen
    proposals: int
    identities: Mapping[str, Formula]

    def random(self, rng: Random) -> Births:
        return dict.fromkeys(self.grammar.sample(rng, self.proposals), ("random", ()))

    def offspring(self, parents: Population, rng: Random) -> Births:
        variation = Variation(self.grammar, self.screen.states, rng, self.screen.is_recorded, self.identities)
        births: Births = {}
        for _ in range(self.proposals):
            parent = parents.parent(rng)
            if child := variation.child(parent.formula, lambda: parents.parent(rng).formula):
                births[child[0]] = child[1], parent.lineage
        return births

    def novel(self, births: Births, seen: Mapping[int, int]) -> tuple[Births, dict[int, int]]:
        """The candidates, tidied, that pass the screen and have a new fingerprint, or fewer nodes for an old one.

        `seen` maps recent fingerprints to the smallest size that had each. The entries to add to it are returned
        too.
        """
        found = self.screen.probes.fingerprints(list(births))
        kept, sizes = self._unseen(births, found.defined, found.order, seen)
        if self.screen.is_recorded and len(kept) < _STARVING * found.defined.sum():
            # The recorded states do not tell these formulas' choices apart, so their values are compared instead.
            return self._unseen(births, found.defined, found.value, seen)
        return kept, sizes

    def _unseen(
        self, births: Births, are_defined: Array, fingerprints: Array, seen: Mapping[int, int]
    ) -> tuple[Births, dict[int, int]]:
        kept, sizes = {}, dict[int, int]()
        for formula, defined, order in zip(births, are_defined, (fingerprints >> 19).tolist(), strict=True):
            if self.grammar.parameters:  # The probes hold one value for a variable, whatever its parameter.
                order ^= hash(formula.parameter or 0.0) % (1 << 44)
            if not defined or formula.size >= (sizes.get(order) or seen.get(order, 256)):
                continue
            # Tidying comes after the other checks, because it takes longer than all of them.
            tidied = formula if births[formula][0] == GIVEN else self.grammar.tidy(formula)
            if tidied and self.screen.rises(tidied):
                sizes[order], kept[tidied] = tidied.size, births[formula]
        return kept, sizes
