"""Templates: formulas with holes for the search to fill, such as `mean + ?`."""

from collections.abc import Sequence
from typing import NamedTuple

from formulasmith.formulas.formula import Formula
from formulasmith.formulas.parsing import HOLE
from formulasmith.formulas.tree import Node, subtree_end


class Template(NamedTuple):
    frame: Formula = Formula((HOLE,))

    @property
    def holes(self) -> int:
        return self.frame.nodes.count(HOLE)

    @property
    def fixed_size(self) -> int:
        return self.frame.size - self.holes

    def fill(self, parts: Sequence[Formula]) -> Formula:
        if len(self.frame.nodes) == 1:
            return parts[0]
        supply = iter(parts)
        nodes: list[Node] = []
        for node in self.frame.nodes:
            nodes += next(supply).nodes if node == HOLE else [node]
        return Formula(tuple(nodes))

    def parts(self, formula: Formula) -> list[Formula] | None:
        """What `formula` has in the holes, or None if it does not fit the frame."""
        if len(self.frame.nodes) == 1:
            return [formula]
        parts, position = [], 0
        for node in self.frame.nodes:
            if node == HOLE:
                parts.append(formula.subtree(position))
                position = subtree_end(formula.nodes, position)
            elif node == formula.nodes[position]:
                position += 1
            else:
                return None
        return parts
