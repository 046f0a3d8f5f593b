"""Seeded episodes, and how those of a split relate to each other."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from formulasmith.errors import require_between
from formulasmith.formulas.interpreter import Array

Split = Literal["train", "validation", "test", "all"]
"""The set that episodes come from. A search trains on "train", chooses on "validation" and reports on "test".

"all" draws on the whole problem, with nothing held out.
"""
SPLITS: tuple[Split, ...] = ("train", "validation", "test", "all")


MAX_SEED = (1 << 63) - 1
MAX_EPISODES = 20_000_000


def require_sampling(seed: int, episodes: int | None = None) -> None:
    require_between("seed", seed, 0, MAX_SEED)
    if episodes is not None:
        require_between("episodes", episodes, 2, MAX_EPISODES)


class Episodes(NamedTuple):
    """A range of seeded episodes. An episode is the same in every range that holds it."""

    seed: int
    split: Split
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    def part(self, start: int, stop: int) -> Episodes:
        """A sub-range, with `start` and `stop` counted from this range's first episode."""
        return self._replace(start=self.start + start, stop=self.start + stop)

    def parts(self, length: int) -> list[Episodes]:
        return [self.part(start, min(start + length, self.length)) for start in range(0, self.length, length)]

    def blocks(self, size: int) -> Iterator[tuple[np.random.Generator, Array]]:
        """Yield a generator and the episode numbers for each aligned block of `size` that overlaps the range.

        Drawing whole blocks keeps an episode the same in every range that holds it.
        """
        for block in range(self.start // size, -(-self.stop // size)):
            rng = np.random.default_rng([self.seed, SPLITS.index(self.split), block])
            yield rng, np.arange(block * size, (block + 1) * size)

    def drawn(self, size: int, draw: Callable[[np.random.Generator, Array], Array]) -> Array:
        """One row for each episode of the range, cut from calls of `draw(generator, numbers)` on whole blocks."""
        rows = np.concatenate([draw(*block) for block in self.blocks(size)])
        return np.ascontiguousarray(rows[self.start % size :][: self.length])

    def keys(self) -> Array:
        """An integer that seeds each episode's random numbers, for the simulators that take a single key.

        The keys come from distant blocks, so that they are independent of start states that `drawn` gives.
        """
        return self._replace(start=self.start + (1 << 40), stop=self.stop + (1 << 40)).drawn(
            4096, lambda rng, numbers: rng.integers(0, 1 << 62, len(numbers))
        )


class Sampling(NamedTuple):
    """How the episodes of a split relate to each other. By default they are independent draws."""

    fixed: int | None = None
    """The number of episodes, if they are a fixed list that involves no chance."""
    periods: tuple[int, ...] = ()
    """The sizes of the samples of problems that are replayed: episode e replays problem `e % size`.

    Only a mixture has more than one.
    """
    run: int = 1
    """How many consecutive episodes share a part of their draw, such as the number of arms."""
    runs_are_clusters: bool = False
    """Whether standard errors treat each such run of episodes as one cluster."""
    is_whole: bool = False
    """Whether the split holds every episode that exists, so that its mean has no sampling error."""

    @property
    def problems(self) -> int | None:
        return max(self.periods, default=None)

    def clusters(self, episodes: Episodes) -> tuple[Array, ...] | None:
        """An array of cluster labels, one an episode, for each source of dependence. None if there is no error."""
        if self.is_whole:
            return None
        ways = [np.arange(episodes.start, episodes.stop) % count for count in self.periods]
        if self.runs_are_clusters:
            ways.append(np.arange(episodes.start, episodes.stop) // self.run)
        return tuple({labels.tobytes(): labels for labels in ways}.values())

    @staticmethod
    def joined(parts: Sequence[Sampling]) -> Sampling:
        """The sampling of a mixture, whose episodes play each of `parts` once."""
        lengths = {part.fixed for part in parts}
        fixed = lengths.pop() if len(lengths) == 1 else None
        return Sampling(
            fixed,
            tuple(dict.fromkeys(count for part in parts for count in part.periods)),
            max(part.run for part in parts),
            any(part.runs_are_clusters for part in parts),
            bool(fixed) and all(part.is_whole for part in parts),
        )
