"""Seeded episodes, and how those of a split relate to each other."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from formulasmith.errors import require_between
from formulasmith.formulas.interpreter import Array

Split = Literal["train", "validation", "test", "all"]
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

    def part(self, start: int, stop: int) -> "Episodes":
        """Counting from its own first episode."""
        return self._replace(start=self.start + start, stop=self.start + stop)

    def parts(self, length: int) -> "list[Episodes]":
        return [self.part(start, min(start + length, self.length)) for start in range(0, self.length, length)]

    def blocks(self, size: int) -> Iterator[tuple[np.random.Generator, Array]]:
        """The whole blocks that cover the range: each one's own generator, and its episodes' numbers."""
        for block in range(self.start // size, -(-self.stop // size)):
            rng = np.random.default_rng([self.seed, SPLITS.index(self.split), block])
            yield rng, np.arange(block * size, (block + 1) * size)

    def drawn(self, size: int, draw: Callable[[np.random.Generator, Array], Array]) -> Array:
        """One row an episode, from `draw(generator, numbers)` on whole blocks."""
        rows = np.concatenate([draw(*block) for block in self.blocks(size)])
        return np.ascontiguousarray(rows[self.start % size :][: self.length])

    def keys(self) -> Array:
        """One for each episode's random numbers, for the simulators that take one integer. Starts use other blocks."""
        return self._replace(start=self.start + (1 << 40), stop=self.stop + (1 << 40)).drawn(
            4096, lambda rng, numbers: rng.integers(0, 1 << 62, len(numbers))
        )


class Sampling(NamedTuple):
    """How the episodes of a split relate to each other. By default they are independent draws."""

    fixed: int | None = None
    """If they are a fixed list without chance, its length."""
    periods: tuple[int, ...] = ()
    """If episode e replays problem `e % count` of a sample of problems, that count. A mixture can have several."""
    run: int = 1
    """How many in a row share a part of their draw."""
    runs_are_clusters: bool = False
    is_whole: bool = False
    """Whether they are all the episodes that exist, so that their mean has no error."""

    @property
    def problems(self) -> int | None:
        return max(self.periods, default=None)

    def clusters(self, episodes: Episodes) -> tuple[Array, ...] | None:
        """For each way in which episodes depend on each other, a label that the dependent ones share."""
        if self.is_whole:
            return None
        ways = [np.arange(episodes.start, episodes.stop) % count for count in self.periods]
        if self.runs_are_clusters:
            ways.append(np.arange(episodes.start, episodes.stop) // self.run)
        return tuple({labels.tobytes(): labels for labels in ways}.values())

    @staticmethod
    def joined(parts: Sequence["Sampling"]) -> "Sampling":
        """Of episodes that play each part once."""
        lengths = {part.fixed for part in parts}
        fixed = lengths.pop() if len(lengths) == 1 else None
        return Sampling(
            fixed,
            tuple(dict.fromkeys(count for part in parts for count in part.periods)),
            max(part.run for part in parts),
            any(part.runs_are_clusters for part in parts),
            bool(fixed) and all(part.is_whole for part in parts),
        )
