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
    return [_joined(alike, episodes.start) for alike in pieces.values()]


def _joined(alike: list[Alike], start: int) -> Alike:
    count = sum(len(piece.places) for piece in alike)
    if padding := whole_lanes(count) - count:
        alike = [*alike, Alike(*(array[..., -1:].repeat(padding, -1) for array in alike[-1]))]
    places, *arrays = (
        (np.concatenate(parts, axis=-1) for parts in zip(*alike, strict=True)) if alike[1:] else alike[0]
    )
    lengths = arrays[1][:count]
    if (lengths != lengths[0]).any():
        order = np.r_[np.argsort(lengths, kind="stable"), count : len(places)]
        places, arrays = places[order], [np.take(array, order, axis=-1) for array in arrays]
    group = Alike(places[:count] - start, *map(np.ascontiguousarray, arrays))
    group.lengths[count:] = 0
    return group


def random_keys(rng: np.random.Generator, episodes: int) -> Array:
    """Two for each episode, from which its random numbers are hashed."""
    return np.asarray(rng.bit_generator.random_raw(episodes)).view(np.uint32).reshape(2, episodes)


def put_in_place(values: Array, places: Array, played: Array) -> None:
    """From a group's outcomes, with a row for each policy, to those of the whole range."""
    is_in_order = len(places) == values.shape[1] and (places[1:] > places[:-1]).all()
    values[:, slice(None) if is_in_order else places] = played[:, : len(places)]
