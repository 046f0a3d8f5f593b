"""Replacements for everyday Python and NumPy calls that numba lacks or treats differently. `compiler` swaps them in."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload, overload_method

_LARGEST_WHOLE = 2.0**63
_jit = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, error_model="numpy")


def _by_types(choose: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for compiled code only. `choose` takes the arguments' numba types and returns the body."""

    def function(*arguments: Any) -> Any:
        raise NotImplementedError

    overload(function, strict=False)(choose)
    return function


def _whole(function: Any) -> Any:
    """Wrap a conversion to an integer so that it raises on NaN, infinity or overflow."""

    @_jit  # type: ignore[untyped-decorator]
    def checked(x: float) -> Any:
        if not abs(x * 1.0) < _LARGEST_WHOLE:
            raise OverflowError
        return function(x)

    return checked


def _defined(function: Any) -> Any:
    """Wrap a `math` function so that it raises if its result is not finite."""

    @_jit  # type: ignore[untyped-decorator]
    def checked(x: float) -> Any:
        value = function(x)
        if not math.isfinite(value):
            raise ValueError
        return value

    return checked


@_by_types
def _clip(x: Any, low: Any, high: Any) -> Any:
    if isinstance(x, types.Array):
        return lambda x, low, high: np.clip(x, low, high)
    return lambda x, low, high: np.minimum(np.maximum(x, low), high)


FUNCTIONS: dict[tuple[Any, int], Any] = {
    **{(function, 1): _whole(function) for function in (int, round, math.floor, math.ceil)},
    **{(function, 1): _defined(function) for function in (math.exp, math.log, math.sqrt)},
    (float, 1): _jit(lambda x: np.float64(x)),
    (np.clip, 3): _clip,
}
"""Replacements, keyed by the function and its number of arguments. They raise wherever Python would."""

DTYPES = {bool: np.bool_, int: np.int64, float: np.float64}


def _along_axis(reduce: Any) -> Any:
    @_by_types
    def along(table: Any, axis: Any) -> Any:
        def reduced(table: Any, axis: int) -> Any:
            if not -2 <= axis < 2:
                raise ValueError
            if axis % 2:
                return np.array([reduce(table[row]) for row in range(table.shape[0])])
            return np.array([reduce(table[:, column]) for column in range(table.shape[1])])

        return reduced if isinstance(table, types.Array) and table.ndim == 2 else None

    return along


REDUCTIONS = {
    **{name: _along_axis(getattr(np, name)) for name in ("mean", "std", "var", "max", "min", "any", "all")},
    "norm": _along_axis(_jit(lambda row: np.sqrt((row * row).sum()))),
}
"""Reductions of a 2-D array along an axis, by name. They replace both NumPy's functions and the array's methods."""


@_by_types
def _entry(values: Any, place: Any) -> Any:
    return (
        (lambda values, place: values[place])
        if isinstance(values, types.Array)
        else lambda values, place: values
    )


def _broadcasting(draw: Any) -> Any:
    """Extend a draw with two scalar parameters to 1-D arrays of them. It consumes the same random numbers as NumPy."""

    @_by_types
    def broadcast(rng: Any, a: Any, b: Any) -> Any:
        def each(rng: Any, a: Any, b: Any) -> Any:
            return np.array([draw(rng, _entry(a, place), _entry(b, place)) for place in range(len(a + b))])

        dimensions = {kind.ndim for kind in (a, b) if isinstance(kind, types.Array)}
        return each if dimensions == {1} else lambda rng, a, b: draw(rng, a, b)

    return broadcast


def _of_one(draw: Any) -> Any:
    broadcast = _broadcasting(draw)
    return _jit(lambda rng, a: broadcast(rng, a, 0))


DRAWS = {
    ("normal", 2): _broadcasting(_jit(lambda rng, a, b: rng.normal(a, b))),
    ("uniform", 2): _broadcasting(_jit(lambda rng, a, b: rng.uniform(a, b))),
    ("beta", 2): _broadcasting(_jit(lambda rng, a, b: rng.beta(a, b))),
    ("gamma", 2): _broadcasting(_jit(lambda rng, a, b: rng.gamma(a, b))),
    ("binomial", 2): _broadcasting(_jit(lambda rng, a, b: rng.binomial(a, b))),
    ("poisson", 1): _of_one(_jit(lambda rng, a, _: rng.poisson(a))),
    ("exponential", 1): _of_one(_jit(lambda rng, a, _: rng.exponential(a))),
}
"""Replacements for a generator's methods, keyed by the method's name and its number of arguments."""


@overload_method(types.NumPyRandomGeneratorType, "choice", strict=False)  # type: ignore[untyped-decorator]
def _choice(rng: Any, a: Any, p: Any = None) -> Any:
    """`Generator.choice` for a single draw, which numba lacks. It consumes the same random numbers as NumPy's."""
    if not isinstance(a, types.Integer):
        return lambda rng, a, p=None: a[rng.choice(len(a), p=p)]
    if p is None or isinstance(p, types.NoneType | types.Omitted):
        return lambda rng, a, p=None: rng.integers(0, a)

    def weighted(rng: Any, a: int, p: Any = None) -> int:
        chances = np.asarray(p)
        running = np.cumsum(chances)
        if len(chances) != a or chances.min() < 0 or not abs(running[-1] - 1) < 1e-8:
            raise ValueError
        return int(np.searchsorted(running / running[-1], rng.random(), side="right"))

    return weighted
