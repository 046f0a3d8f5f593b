"""Where each formula came from."""

from collections.abc import Iterable, Sequence

from formulasmith.formulas.formula import Formula

Lineage = tuple[tuple[int, str, str], ...]
"""A formula's ancestry, from the first ancestor to itself. Each step is (generation, move, formula text)."""
Entry = tuple[int, str, str, int]
"""One step as a checkpoint stores it, followed by its parent's index in the list of entries, or -1 for none."""

_RETOUCHES = ("constants", "tuned")


def born(formula: Formula, generation: int, move: str, parent: Lineage) -> Lineage:
    """A new formula's lineage. A change of constants only updates the parent's step, so that lineages stay short."""
    if parent and move in _RETOUCHES:
        return (*parent[:-1], (*parent[-1][:2], str(formula)))
    return (*parent, (generation, move, str(formula)))


def flatten(lineages: Iterable[Lineage]) -> tuple[list[Entry], dict[Lineage, int]]:
    """The distinct steps of all the lineages, parents first, and the index of each lineage's last step among them."""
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
