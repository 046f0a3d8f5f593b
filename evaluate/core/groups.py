"""Episodes as the simulators that play them in lanes take them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.program import whole_lanes


class Alike(NamedTuple):
    """Episodes with the same number of options. The last axis of each array is the episode."""

    places: Array
    fields: Array
    lengths: Array
    keys: Array


def in_whole_lanes(drawn: Iterable[Alike], episodes: Episodes) -> list[Alike]:
    """Those of the drawn episodes that are in the range, joined by shape and sorted by length.

    Their `places`, which were their numbers, now count from the range's start. Padding has a length of 0.
    """
    pieces: dict[tuple[int, ...], list[Alike]] = defaultdict(list)
    for piece in drawn:
        wanted = slice(*np.searchsorted(piece.places, [episodes.start, episodes.stop]))
        if wanted.stop > wanted.start:
            pieces[piece.fields.shape[:-1]].append(Alike(*(array[..., wanted] for array in piece)))
    groups = []
    for alike in pieces.values():
        count = sum(len(piece.places) for piece in alike)
        alike += [Alike(*(array[..., -1:].repeat(whole_lanes(count) - count, -1) for array in alike[-1]))]
        places, *arrays = (np.concatenate(parts, axis=-1) for parts in zip(*alike, strict=True))
        lengths = arrays[1][:count]
        if lengths.min() < lengths.max():
            order = np.r_[np.argsort(lengths, kind="stable"), count : len(places)]
            places, arrays = places[order], [np.take(array, order, axis=-1) for array in arrays]
        groups.append(Alike(places[:count] - episodes.start, *map(np.ascontiguousarray, arrays)))
        groups[-1].lengths[count:] = 0
    return groups
