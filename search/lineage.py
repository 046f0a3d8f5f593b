"""Where each formula came from."""

from collections.abc import Iterable, Sequence

from formulasmith.formulas.formula import Formula

Lineage = tuple[tuple[int, str, str], ...]
"""From the first ancestor to the formula itself: generation, move and text."""
Entry = tuple[int, str, str, int]
"""One step as a checkpoint holds it, with its parent's place in the list, or -1."""

_RETOUCHES = ("constants", "tuned")


def born(formula: Formula, generation: int, move: str, parent: Lineage) -> Lineage:
    """New constants replace their parent's entry, so that a lineage lists ideas and stays short."""
    if parent and move in _RETOUCHES:
        return (*parent[:-1], (*parent[-1][:2], str(formula)))
    return (*parent, (generation, move, str(formula)))


def flatten(lineages: Iterable[Lineage]) -> tuple[list[Entry], dict[Lineage, int]]:
    """All the ancestors once each, parents first, and the place of each lineage's last step among them."""
    entries: dict[Entry, int] = {}
    places = {}
    for lineage in dict.fromkeys(lineages):
        place = -1
        for step in lineage:
            place = entries.setdefault((*step, place), len(entries))
        places[lineage] = place
    return list(entries), places


def unflatten(entries: Sequence[Entry]) -> list[Lineage]:
    lineages: list[Lineage] = []
    for generation, move, text, parent in entries:
        lineages.append((*(lineages[parent] if parent >= 0 else ()), (generation, move, text)))
    return lineages
