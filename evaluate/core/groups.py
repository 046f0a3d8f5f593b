"""Episodes in groups of the same shape, for simulators that play one episode in each SIMD lane."""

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
    """Each episode's number or, after `in_whole_lanes`, its position in the range."""
    fields: Array
    """The drawn parameters of each episode, such as its arms' means."""
    lengths: Array
    keys: Array


def in_whole_lanes(drawn: Iterable[Alike], episodes: Episodes) -> list[Alike]:
    """Group the drawn episodes that lie in the range by shape, sort each group by length, and pad it to whole lanes.

    In the result, `places` count from the range's start. The padding episodes have a length of 0.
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
    """The keys from which each episode's random numbers are hashed, with shape (2, episodes)."""
    return np.asarray(rng.bit_generator.random_raw(episodes)).view(np.uint32).reshape(2, episodes)


def put_in_place(values: Array, places: Array, played: Array) -> None:
    """Copy a group's outcomes, `played`, into the columns `places` of `values`. Both have a row for each policy."""
    is_in_order = len(places) == values.shape[1] and (places[1:] > places[:-1]).all()
    values[:, slice(None) if is_in_order else places] = played[:, : len(places)]
