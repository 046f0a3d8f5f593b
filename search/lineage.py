"""Where each formula came from."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from formulasmith.formulas.formula import Formula

Entry = tuple[int, str, str, int]
"""An origin as JSON holds it: its parent is a place in the list, or -1."""

_RETOUCHES = ("constants", "tuned")


class Origin(NamedTuple):
    generation: int
    move: str
    text: str
    parent: "Origin | None" = None

    def chain(self) -> list[tuple[int, str, str]]:
        """From the first ancestor to this formula."""
        steps, origin = [], self
        while True:
            steps.append(origin[:3])
            if origin.parent is None:
                return steps[::-1]
            origin = origin.parent


def born(formula: Formula, generation: int, move: str, parent: Origin | None) -> Origin:
    """New constants replace their parent's entry, so that a lineage lists ideas and stays short."""
    if parent is not None and move in _RETOUCHES:
        return parent._replace(text=str(formula))
    return Origin(generation, move, str(formula), parent)


def flatten(origins: Iterable[Origin]) -> tuple[list[Entry], list[int]]:
    """All the ancestors once each, parents first, and the place of each of `origins` among them."""
    places: dict[Entry, int] = {}
    found = []
    for origin in origins:
        place = -1
        for step in origin.chain():
            place = places.setdefault((*step, place), len(places))
        found.append(place)
    return list(places), found


def unflatten(entries: Sequence[Entry]) -> list[Origin]:
    origins: list[Origin] = []
    for generation, move, text, parent in entries:
        origins.append(Origin(generation, move, text, origins[parent] if parent >= 0 else None))
    return origins
