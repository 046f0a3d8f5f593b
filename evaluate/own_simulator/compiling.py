"""Compiling a user's episode, cached on disk. The compiled form calls the interpreter, so it serves every formula."""

import functools
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np

from formulasmith.evaluate.core.own_compiling import compiled_form
from formulasmith.evaluate.own_simulator.compiled_formula import link, the_block, the_formula
from formulasmith.evaluate.own_simulator.compiler import SimulatorCompiler
from formulasmith.evaluate.own_simulator.deciding import CALLS, EPISODES, RANDOM_KEY, pointer
from formulasmith.evaluate.own_simulator.records import SEED_WORDS
from formulasmith.evaluate.own_simulator.stored_code import Loaded
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import keep_compiled
from formulasmith.formulas.kernel_cache import cache_folder

episode: Any = None
"""A placeholder. Each compiled copy of `_play_all` finds the user's function under this global name."""


def _play_all(rng: Any, address: int, seeds: Array, scores: Array, instance: tuple[Any, ...]) -> bool:
    """Play one episode for each row of `seeds`, and return whether any drew from `rng`.

    The generator is reused: its state, at `address`, is overwritten for each episode as NumPy's own setter would.
    """
    block, state = the_block(), pointer(address, np.int64)
    drew = False
    for number in range(len(scores)):
        state[0], state[1], state[2], state[3], state[4] = (
            seeds[number, 0],
            seeds[number, 1],
            seeds[number, 2],
            0,
            0,
        )
        block[CALLS], block[RANDOM_KEY] = 0, seeds[number, 3] if block[RANDOM_KEY] else 0
        block[EPISODES] += 1
        scores[number] = episode(the_formula(), rng, *instance)
        drew |= state[3] != 0
    return drew


class CompiledEpisode:
    def __init__(self, loaded: Loaded, checksum: str, error_model: str, block: Array) -> None:
        """Compile the episode, or load it from the cache. numba's errors pass through to the caller."""
        link(block.ctypes.data)
        self._rng = np.random.Generator(np.random.SFC64())
        self._address = self._rng.bit_generator.ctypes.state_address
        self._instances = [(_as_arrays(instance),) for instance in loaded.instances]
        kinds = {numba.typeof(instance) for instance in self._instances or [()]}
        if len(kinds) > 1:
            raise TypeError("its instances are not all of one type")
        label = f"{checksum}_{error_model}"
        jit = numba.njit(
            boundscheck=True,
            nogil=True,
            error_model=error_model,
            forceinline=True,
            pipeline_class=SimulatorCompiler,
        )
        scope = globals() | {"episode": compiled_form(loaded.episode, jit, label)}
        driver = types.FunctionType(_play_all.__code__, scope)
        driver.__qualname__ = f"play_{label}"
        self._play = numba.njit(nogil=True, no_cfunc_wrapper=True)(driver)
        keep_compiled(self._play, cache_folder() / "simulators")
        example = self._rng, 0, np.zeros((1, SEED_WORDS), np.int64), np.zeros(1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._play = self._play.compile((*map(numba.typeof, example), kinds.pop()))

    def play(self, seeds: Array, scores: Array, instances: Sequence[int]) -> bool:
        """Fill `scores` in order, and return whether any episode drew from `rng`. An episode's error passes through."""
        play, drew = functools.partial(self._play, self._rng, self._address), False
        if not self._instances:
            return bool(play(seeds, scores, ()))
        for place, number in enumerate(instances):
            own = slice(place, place + 1)
            drew |= play(seeds[own], scores[own], _copied(self._instances[number]))
        return drew


def _as_arrays(instance: Any) -> Any:
    """Convert the lists in an instance to arrays, because numba takes lists slowly or not at all."""
    if isinstance(instance, tuple):
        return _mapped(instance, _as_arrays)
    if not isinstance(instance, list | np.ndarray | int | float | np.number | str):
        raise TypeError(
            f"its instances hold a {type(instance).__name__}, and not only numbers, arrays and tuples"
        )
    return np.array(instance, order="C") if isinstance(instance, list | np.ndarray) else instance


def _copied(instance: Any) -> Any:
    """Copy an instance's arrays, because an episode may modify them."""
    if isinstance(instance, tuple):
        return _mapped(instance, _copied)
    return instance.copy() if isinstance(instance, np.ndarray) else instance


def _mapped(items: tuple[Any, ...], function: Callable[[Any], Any]) -> tuple[Any, ...]:
    return getattr(items, "_make", tuple)(map(function, items))
