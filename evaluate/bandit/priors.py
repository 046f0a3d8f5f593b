"""Where the arms' means come from."""

import math
import re
from typing import NamedTuple

import numpy as np

from formulasmith.errors import FormulasmithError, require_choice
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.printing import number_text

_EXAMPLES = {
    "uniform": "uniform(0.02, 0.05), with the lower end first",
    "beta": "beta(2, 50), with two numbers from 0.001 to 1e9",
    "normal": "normal(0, 1), with a mean and a positive standard deviation",
    "fixed": "fixed(0.4, 0.6), with a mean for each of two or more arms",
}
_DEFAULTS = {"uniform": (0.0, 1.0), "beta": (1.0, 1.0), "normal": (0.0, 1.0), "fixed": ()}


class Prior(NamedTuple):
    """The distribution of the arms' means, such as uniform(0, 1), or a fixed list of them."""

    kind: str
    numbers: tuple[float, ...]

    @staticmethod
    def read(text: str) -> Prior:
        name, listed = re.findall(r"^\s*([a-z]*)[\s(:\[]*(.*)", text.lower(), re.DOTALL)[0]
        listed = listed.rstrip(")] ")
        kind = {"flat": "uniform", "gaussian": "normal", "": "fixed"}.get(name, name)
        require_choice("prior", kind, _EXAMPLES)
        try:
            numbers = tuple(map(float, listed.split(","))) if listed else _DEFAULTS[kind]
        except ValueError:
            numbers = ()
        valid = len(numbers) >= 2 if kind == "fixed" else len(numbers) == 2
        if not (valid and all(abs(x) <= 1e9 for x in numbers)) or not {
            "uniform": numbers[0] < numbers[1],
            "beta": min(numbers) >= 0.001,
            "normal": numbers[1] > 0,
        }.get(kind, True):
            raise FormulasmithError(f"Cannot use the prior {text[:60]!r}. Write it as {_EXAMPLES[kind]}.")
        return Prior(kind, numbers)

    def __str__(self) -> str:
        return f"{self.kind}({', '.join(map(number_text, self.numbers))})"

    @property
    def support(self) -> tuple[float, float]:
        whole = {"beta": (0.0, 1.0), "normal": (-math.inf, math.inf)}
        return whole.get(self.kind, (min(self.numbers), max(self.numbers)))

    @property
    def moments(self) -> tuple[float, float]:
        """The mean and the variance."""
        a, b = self.numbers[:2]
        if self.kind == "uniform":
            return (a + b) / 2, (b - a) ** 2 / 12
        if self.kind == "beta":
            return a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))
        if self.kind == "normal":
            return a, b * b
        return float(np.mean(self.numbers)), float(np.var(self.numbers))

    def draw(self, rng: np.random.Generator, arms: int, episodes: int) -> Array:
        """Draw means, with shape (arms, episodes). Fixed means are shuffled, so that no position is always the best."""
        if self.kind == "fixed":
            return rng.permuted(np.repeat(np.array(self.numbers)[:, None], episodes, axis=1), axis=0)
        if self.kind == "uniform":  # `rng.uniform` takes twice as long.
            return self.numbers[0] + (self.numbers[1] - self.numbers[0]) * rng.random((arms, episodes))
        return np.asarray(getattr(rng, self.kind)(*self.numbers, (arms, episodes)))


def matching_beta(mean: float, variance: float) -> tuple[float, float]:
    """The (a, b) of the Beta distribution with these moments, or (1, 1) if there is none."""
    if not 0 < variance < mean * (1 - mean) * 0.999:
        return 1.0, 1.0
    weight = mean * (1 - mean) / variance - 1
    return float(f"{mean * weight:.6g}"), float(f"{(1 - mean) * weight:.6g}")
