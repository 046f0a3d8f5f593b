import json
import math
import operator
import random
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import repeat
from typing import Any


def plain(arm: Any) -> Any:
    """Convert an arm's label to a form that survives JSON: NumPy values become Python's, and lists become tuples."""
    arm = arm.tolist() if type(arm).__module__ == "numpy" else arm
    if isinstance(arm, tuple | list):
        return getattr(arm, "_make", tuple)(map(plain, arm))
    return arm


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
    """Whether the arms are pulled in turn until each has a reward."""
    step_size = 0.0
    """The constant step size with which `mean` is updated, or 0 for the sample mean."""
    unit_rewards = False
    """Whether every reward lies between 0 and 1, as a click does."""
    retentions: Mapping[int, float] = {}
    """The discount factor of `recent_mean` and `recent_n`, by horizon. The nearest horizon's factor is used."""
    prior: tuple[float, float, Any] = (0.0, 0.0, None)
    """The prior as a sum of rewards and their number, then a reward's standard deviation (None for clicks)."""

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
        self.on_trial: list[Hashable] = []
        self.removed: list[Hashable] = []
        self.t = 0
        self.horizon = int(self.horizon if horizon is None else horizon)
        nearest = min(self.retentions, key=lambda h: max(h / self.horizon, self.horizon / h), default=0)
        self.retention = self.retentions.get(nearest, 1.0)
        self._seed = plain(seed)
        self._random = random.Random(self._seed)
        self._columns: dict[str, list[float]] = {name: [] for name in self._COLUMNS}
        arms = arms if nbArms is None else nbArms  # nbArms is SMPyBandits' name for it.
        for arm in arms if isinstance(arms, Iterable) else range(operator.index(arms)):
            self.add_arm(arm)

    def add_arm(self, arm: Hashable) -> None:
        """Add an arm. One that is added after play has begun first gets a trial, with its own share of the pulls.

        The formula was never scored on arms that join late, so it is not trusted with them at first.
        """
        arm = plain(arm)
        if arm in self.arms:
            raise ValueError(f"There is already an arm {arm!r}.")
        self.on_trial += [arm] if self.t and self.arms else []
        self.arms.append(arm)
        for column in self._columns.values():
            column.append(0.0)

    def remove_arm(self, arm: Hashable) -> None:
        """Remove an arm. Rewards that arrive for it later are ignored."""
        place = self._place(arm)
        self.removed.append(self.arms.pop(place))
        for column in self._columns.values():
            del column[place]
        self.on_trial = [arm for arm in self.on_trial if arm in self.arms]
        # A trial needs an established arm to compare with, so if none is left, the oldest trial ends.
        self.on_trial = self.on_trial[len(self.on_trial) == len(self.arms) :]

    def indices(self) -> list[float]:
        """The formula's value for each of `arms`."""
        count, columns = len(self.arms), self._columns
        if not self.variables:
            return [self.formula()] * count
        if "best_other" in self.variables:
            means = [total / max(n, 1) for n, total in zip(columns["n"], columns["total"], strict=True)]
            best, second = sorted([*means, -math.inf], reverse=True)[:2]
            columns = {**columns, "best_other": [second if mean == best else best for mean in means]}
        if "post_mean" in self.variables or "post_std" in self.variables:
            columns = {**columns, **self._posterior()}
        shared = {"t": self.t, "left": max(self.horizon - self.t, 1), "arms": count}
        values = [
            columns[name] if name in columns else repeat(shared[name], count) for name in self.variables
        ]
        return list(map(self.formula, *values))

    def _posterior(self) -> dict[str, list[float]]:
        (extra, weight, noise), counts = self.prior, self._columns["n"]
        means = [
            (total + extra) / (n + weight or 1)
            for n, total in zip(counts, self._columns["total"], strict=True)
        ]
        deviations = [
            noise / math.sqrt(n + weight) if noise else math.sqrt(max(p * (1 - p), 0) / (n + (weight + 1)))
            for n, p in zip(counts, means, strict=True)
        ]
        return {"post_mean": means, "post_std": deviations}

    def winner(self) -> Hashable:
        """The arm to keep after the test: the best by posterior mean, leaving out arms on trial that have no reward."""
        means = self._posterior()["post_mean"]
        is_known = [
            bool(n) or arm not in self.on_trial for arm, n in zip(self.arms, self._columns["n"], strict=True)
        ]
        return self.arms[max(range(len(means)), key=lambda k: (is_known[k], means[k]))]

    def select(self) -> Hashable:
        """Choose the arm to show next. The pull counts as pending until `update` reports its reward."""
        if not self.arms:
            raise ValueError("There is no arm to select.")
        place = self._choice_with_trials() if self.on_trial else self._choice(range(len(self.arms)))
        self._columns["pending"][place] += 1
        self.t += 1
        return self.arms[place]

    def select_batch(self, count: int) -> list[Hashable]:
        return [self.select() for _ in range(count)]

    def _choice(self, places: Any) -> int:
        n, pending = self._columns["n"], self._columns["pending"]
        if self.opening and 0.0 in n and not all(n[k] for k in places):
            # The formula is not asked until every arm has a reward; the least-pulled arm goes next.
            return int(min(places, key=lambda k: n[k] + pending[k]))
        indices = self.indices()
        if len(places) < len(indices):
            indices = [indices[k] for k in places]
        best = max(indices)
        if best != best:
            best = max((index for index in indices if index == index), default=best)
        if best == best and indices.count(best) == 1:
            return int(places[indices.index(best)])
        ties = [k for k, index in zip(places, indices, strict=True) if index == best]
        return int(self._random.choice(ties or places))

    def _choice_with_trials(self) -> int:
        """Choose while some arms are on trial.

        An arm on trial gets an even share of the pulls, which rises to 90% as it proves better than the most-pulled
        established arm. Its trial ends once it has as many rewards as that arm, or is three standard errors behind.
        """
        n, pending = self._columns["n"], self._columns["pending"]
        late = [self._place(arm) for arm in self.on_trial]
        leader = max((k for k in range(len(n)) if k not in late), key=n.__getitem__)
        leads = {k: self._lead(k, leader) for k in late}
        late = [k for k in late if n[k] < max(n[leader], 1) and leads[k] > -3]
        self.on_trial = [self.arms[k] for k in late]
        draw, awaited = self._random.random(), sum(pending)
        for k in sorted(late, key=leads.__getitem__, reverse=True):
            draw -= max(
                1 / len(n), 0.9 * math.erf(leads[k] / math.sqrt(2)) * (leads[k] == max(leads.values()))
            )
            takes_whole_batch = 0 < pending[k] == awaited
            if (draw < 0 or not n[k] + pending[k]) and not takes_whole_batch:
                return k
            draw = draw if draw >= 0 else math.inf
        return self._choice([k for k in range(len(n)) if k not in late])

    def _lead(self, k: int, other: int) -> float:
        """By how many standard errors arm k's mean exceeds the other's, or 0 until both have 20 rewards."""
        n, total, std = (self._columns[name] for name in ("n", "total", "std"))
        if min(n[k], n[other]) < 20:
            return 0.0
        gap, both = total[k] / n[k] - total[other] / n[other], n[k] + n[other]
        variance = (
            n[k] * std[k] ** 2 + n[other] * std[other] ** 2 + gap * gap * n[k] * n[other] / both
        ) / both
        return gap / math.sqrt(variance * both / (n[k] * n[other])) if variance else 0.0

    def update(self, arm: Hashable, reward: float) -> None:
        """Record one reward. Report rewards of zero too."""
        self.update_batch(arm, 1, reward)

    def update_batch(self, arm: Hashable, pulls: int, total: float, squares: float | None = None) -> None:
        """Record `pulls` rewards that sum to `total`.

        If the formula uses `std` and the rewards are not all 0 or 1, also give `squares`, the sum of their squares.
        """
        if self.removed and plain(arm) in self.removed and plain(arm) not in self.arms:
            return
        k, c, count, total = self._place(arm), self._columns, float(pulls), float(total)
        if not (count >= 0 and count.is_integer() and math.isfinite(total)) or (total and not count):
            raise ValueError(f"Cannot count {pulls!r} pulls with a total reward of {total!r}.")
        if self.unit_rewards and not 0 <= total <= count:
            raise ValueError(
                f"A reward lies between 0 and 1, so {count:.0f} pulls cannot have a total of {total:g}."
            )
        if count:
            self._count(k, count, total, self._squares(count, total, squares))
            awaited = min(c["pending"][k], count)
            c["pending"][k] -= awaited
            self.t += int(count - awaited)  # Pulls that were not selected here, such as past data, count too.

    def _squares(self, pulls: float, total: float, given: float | None) -> float:
        """The rewards' sum of squares: checked if it is given, and otherwise inferred."""
        least = total * total / pulls
        if given is not None:
            if not 0.999 * least <= float(given) < math.inf:
                raise ValueError(
                    f"Rewards with a total of {total:g} cannot have a sum of squares of {given!r}."
                )
            return float(given)
        if pulls > 1 and self.unit_rewards and total.is_integer():
            return total
        if pulls > 1 and "std" in self.variables:
            raise ValueError("Unless the rewards are clicks, give the sum of their squares too.")
        return least

    def _count(self, k: int, pulls: float, total: float, squares: float) -> None:
        c = self._columns
        before, gap = c["n"][k], total / pulls - c["total"][k] / max(c["n"][k], 1)
        n = c["n"][k] = before + pulls
        c["total"][k] += total
        c["squares"][k] += squares
        mean = c["total"][k] / n
        if c["squares"][k] == c["total"][k]:  # Arms with the same clicks must tie, whatever their order was.
            variance = mean - mean * mean
        else:  # Subtracting the squared mean would lose precision when the mean is large.
            within = before * c["std"][k] ** 2 + (squares - total * total / pulls)
            variance = (within + gap * gap * before * pulls / n) / n
        c["std"][k] = math.sqrt(max(variance, 0.0))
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
        """The policy's state as text, which `from_json` restores."""
        labels = {"arms": self.arms, "on_trial": self.on_trial, "removed": self.removed}
        state = {"t": self.t, "horizon": self.horizon, "random": self._random.getstate()}
        try:
            return json.dumps({"format": 2, **labels, **state, **self._columns})
        except TypeError as error:
            raise ValueError(
                f"To be saved, arms must be strings, numbers or tuples of them: {error}."
            ) from None

    @classmethod
    def from_json(cls, text: str) -> Any:
        try:
            state = json.loads(text)
            policy = cls(state["arms"], state["horizon"])
            policy.t = int(state["t"])
            c = policy._columns = {name: [float(x) for x in state[name]] for name in cls._COLUMNS}
            version, words, gauss = state["random"]
            policy._random.setstate((version, tuple(words), gauss))
            if state["format"] not in (1, 2) or {len(column) for column in c.values()} != {len(policy.arms)}:
                raise ValueError("another format")
            if state["format"] == 1:  # Format 1 does not list late arms, so unplayed arms are taken as late.
                unplayed = [arm for k, arm in enumerate(policy.arms) if not c["n"][k] + c["pending"][k]]
                is_late = policy.opening and policy.t >= len(policy.arms) > len(unplayed)
                state |= {"on_trial": unplayed if is_late else [], "removed": []}
            policy.on_trial, policy.removed = list(plain(state["on_trial"])), list(plain(state["removed"]))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"This is not a state that to_json wrote: {error!r}.") from None
        return policy

    def _place(self, arm: Hashable) -> int:
        try:
            return self.arms.index(arm if type(arm) in (str, int) else plain(arm))
        except ValueError:
            raise ValueError(f"There is no arm {arm!r}. The arms are {self.arms!r}.") from None

    # These names let SMPyBandits run the policy. Its loop has no delay, so each choice is followed by its reward.

    def startGame(self) -> None:
        IndexPolicy.__init__(self, self.arms, self.horizon, self._seed)

    choice = select
    getReward = update
