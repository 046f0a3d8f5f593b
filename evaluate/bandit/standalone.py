import json
import math
import random
from collections.abc import Callable, Hashable, Iterable
from itertools import repeat
from typing import Any


class IndexPolicy:
    """Plays the arm on which `formula` is largest.

        policy = Policy(["A", "B"], seed=0)   # or Policy(2), for arms 0 and 1
        arm = policy.select()
        policy.update(arm, reward)            # now, or after any number of further selections

    Ties are broken at random, and NaN never beats a number. Past the horizon, `left` stays at 1.
    """

    formula: Callable[..., float]
    variables: tuple[str, ...]
    horizon: int
    opening = True
    step_size = 0.0
    retention = 1.0

    _COLUMNS = ("n", "total", "squares", "mean", "std", "pending", "recent_n", "recent_mean")

    def __init__(
        self,
        arms: int | Iterable[Hashable] = 2,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        nbArms: int | None = None,
    ) -> None:
        self.arms: list[Hashable] = []
        self.t = 0
        self.horizon = self.horizon if horizon is None else horizon
        self._seed = seed
        self._random = random.Random(seed)
        self._columns: dict[str, list[float]] = {name: [] for name in self._COLUMNS}
        arms = arms if nbArms is None else nbArms  # SMPyBandits' name
        for arm in range(arms) if isinstance(arms, int) else arms:
            self.add_arm(arm)

    def add_arm(self, arm: Hashable) -> None:
        if arm in self.arms:
            raise ValueError(f"There is already an arm {arm!r}.")
        self.arms.append(arm)
        for column in self._columns.values():
            column.append(0.0)

    def remove_arm(self, arm: Hashable) -> None:
        place = self._place(arm)
        del self.arms[place]
        for column in self._columns.values():
            del column[place]

    def indices(self) -> list[float]:
        """The formula's value for each of `arms`."""
        count, columns = len(self.arms), self._columns
        if not self.variables:
            return [self.formula()] * count
        shared = {"t": self.t, "left": max(self.horizon - self.t, 1), "arms": count}
        values = [
            columns[name] if name in columns else repeat(shared[name], count) for name in self.variables
        ]
        return list(map(self.formula, *values))

    def select(self) -> Hashable:
        """The arm to show next. It counts as pending until its reward arrives."""
        if not self.arms:
            raise ValueError("There is no arm to select.")
        n, pending = self._columns["n"], self._columns["pending"]
        if self.opening and 0.0 in n:
            # The formula is not asked until every arm has a reward; the least-pulled arm goes next.
            place = min(range(len(n)), key=lambda k: n[k] + pending[k])
        else:
            indices = self.indices()
            best = max(indices)
            if best != best:
                best = max((index for index in indices if index == index), default=best)
            if best == best and indices.count(best) == 1:
                place = indices.index(best)
            else:
                place = self._random.choice(
                    [k for k, index in enumerate(indices) if index == best] or range(len(n))
                )
        pending[place] += 1
        self.t += 1
        return self.arms[place]

    def select_batch(self, count: int) -> list[Hashable]:
        return [self.select() for _ in range(count)]

    def update(self, arm: Hashable, reward: float) -> None:
        """Count one reward. Report the zeros too."""
        self.update_batch(arm, 1, reward, reward * reward)

    def update_batch(self, arm: Hashable, pulls: int, total: float, squares: float | None = None) -> None:
        """Count many rewards by their sum. The sum of their squares defaults to that of zeros and ones."""
        k, c = self._place(arm), self._columns
        if squares is None and "std" in self.variables and not 0 <= total <= pulls:
            raise ValueError("These rewards are not zeros and ones, so give the sum of their squares too.")
        total, squares = float(total), float(total if squares is None else squares)
        if pulls < 0 or not math.isfinite(total + squares + pulls) or (total and not pulls):
            raise ValueError(f"Cannot count {pulls!r} pulls with a total reward of {total!r}.")
        if not pulls:
            return
        awaited = min(c["pending"][k], pulls)
        c["pending"][k] -= awaited
        self.t += int(pulls - awaited)  # pulls that this object did not select, such as past data
        c["n"][k] += pulls
        c["total"][k] += total
        c["squares"][k] += squares
        mean = c["total"][k] / c["n"][k]
        c["std"][k] = math.sqrt(max(c["squares"][k] / c["n"][k] - mean * mean, 0.0))
        if self.step_size:
            step = self.step_size if pulls == 1 else 1 - (1 - self.step_size) ** pulls
            mean = c["mean"][k] + step * (total / pulls - c["mean"][k])
        c["mean"][k] = mean
        if self.retention < 1:
            kept = self.retention**pulls
            weight = (1 - kept) / (1 - self.retention)
            c["recent_n"] = [max(old * kept, 1e-9) for old in c["recent_n"]]
            c["recent_n"][k] += weight
            c["recent_mean"][k] += weight * (total / pulls - c["recent_mean"][k]) / c["recent_n"][k]

    def to_json(self) -> str:
        state = {"arms": self.arms, "t": self.t, "horizon": self.horizon, "random": self._random.getstate()}
        return json.dumps({"format": 1, **state, **self._columns})

    @classmethod
    def from_json(cls, text: str) -> Any:
        try:
            state = json.loads(text)
            policy = cls(state["arms"], state["horizon"])
            policy.t = int(state["t"])
            policy._columns = {name: [float(x) for x in state[name]] for name in cls._COLUMNS}
            version, words, gauss = state["random"]
            policy._random.setstate((version, tuple(words), gauss))
            if state["format"] != 1 or {len(c) for c in policy._columns.values()} != {len(policy.arms)}:
                raise ValueError("another format")
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"This is not a state that to_json wrote: {error!r}.") from None
        return policy

    def _place(self, arm: Hashable) -> int:
        try:
            return self.arms.index(arm)
        except ValueError:
            raise ValueError(f"There is no arm {arm!r}. The arms are {self.arms!r}.") from None

    # SMPyBandits' names. Its loop has no delay, so each choice is followed by its reward.

    def startGame(self) -> None:
        IndexPolicy.__init__(self, self.arms, self.horizon, self._seed)

    choice = select
    getReward = update
