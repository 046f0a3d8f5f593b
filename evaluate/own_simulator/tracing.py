"""Finding the line of a user's simulator at which something went wrong."""

import contextlib
import itertools
import os
import random
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from formulasmith.evaluate.core.own_code import first_line, is_own_file

_MOST_LINES = 50_000


def place(code: types.CodeType, line: int) -> str:
    file = os.path.basename(code.co_filename)
    # A notebook gives each cell a temporary file whose name means nothing to its user.
    is_named = file.endswith(".py") and not file.removesuffix(".py").isdigit()
    return f" on line {line}" + f" of {file}" * is_named + f" (in {code.co_name})"


def place_of_definition(episode: Any) -> str:
    code = getattr(episode, "__code__", None)
    return place(code, code.co_firstlineno) if code else ""


def _is_users(code: types.CodeType, episode: Any) -> bool:
    return is_own_file(code.co_filename) or code is getattr(episode, "__code__", None)


def place_of(error: BaseException, episode: Any) -> str:
    """Name the last line of the user's code in the traceback. SimPy raises a copy, so its cause is tried first."""
    if (
        type(error.__cause__) is type(error)
        and error.__cause__
        and (found := place_of(error.__cause__, episode))
    ):
        return found
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((place(code, line) for code, line in reversed(frames) if _is_users(code, episode)), "")


def explained(error: BaseException, episode: Any) -> str:
    return f"{type(error).__name__}{place_of(error, episode)}: {first_line(error)}"


def described(value: Any) -> str:
    return "None" if value is None else f"a {type(value).__name__}"


def _trace(episode: Any, run: Callable[[], Any], visit: Callable[[types.FrameType, str], Any]) -> None:
    """Call `visit` at each event in the user's own code."""

    def tracer(frame: types.FrameType, event: str, _: Any) -> Any:
        return tracer if _is_users(frame.f_code, episode) and visit(frame, event) else None

    sys.settrace(tracer)
    try:
        with contextlib.suppress(BaseException):
            run()
    finally:
        sys.settrace(None)


def place_of_return(episode: Any, run: Callable[[], Any]) -> str:
    last = [""]

    def visit(frame: types.FrameType, event: str) -> bool:
        if event == "return":
            last[0] = place(frame.f_code, frame.f_lineno)
        return True

    _trace(episode, run, visit)
    return last[0]


def global_generators() -> tuple[Any, ...]:
    """The states of Python's and NumPy's global random generators."""
    _, words, position, *_ = np.random.get_state()
    return random.getstate(), np.asarray(words).tobytes(), position


def place_of_global_draw(episode: Any, run: Callable[[], Any]) -> str:
    before, places, visits = global_generators(), [""], itertools.count()

    def visit(frame: types.FrameType, event: str) -> bool:
        if next(visits) > _MOST_LINES or global_generators() != before:
            raise StopIteration
        places[0] = place(frame.f_code, frame.f_lineno)
        return True

    _trace(episode, run, visit)
    return places[0] if global_generators() != before else ""


def place_of_divergence(episode: Any, run: Callable[[], Any]) -> str:
    """The line after which two runs of one episode first differ, in their path or in a local number."""

    def history() -> list[tuple[types.CodeType, int, int]]:
        steps: list[tuple[types.CodeType, int, int]] = []

        def visit(frame: types.FrameType, event: str) -> bool:
            steps.append((frame.f_code, frame.f_lineno, hash(tuple(map(_summary, frame.f_locals.values())))))
            return len(steps) < _MOST_LINES

        _trace(episode, run, visit)
        return steps

    first, second = history(), history()
    step = next((step for step, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), 0)
    return place(*first[step - 1][:2]) if step else ""


def _summary(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_summary(item) for item in (*value[:8], *value[-2:]) if isinstance(item, int | float))
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return np.ravel(value)[:64].tobytes()
    return repr(value) if isinstance(value, int | float) else None
