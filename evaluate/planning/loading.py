"""From a user's system to a problem."""

import contextlib
import hashlib
import math
import time
from typing import Any

import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.own_code import Definitions
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.planning.look_ahead import LookAhead
from formulasmith.evaluate.planning.own_system import NAMES, OwnSystem
from formulasmith.evaluate.planning.settings import System
from formulasmith.formulas.kernel_cache import cache_folder

_TIMED_STEPS = 256
_FAR_SLOWER = 12


def load(source: Any, name: str, settings: dict[str, Any]) -> Task:
    program = source if isinstance(source, Definitions) else _definitions(source, settings)
    declared = {key: program.names[key] for key in ("budget", "planner", "rollout") if key in program.names}
    system = OwnSystem.load(program)
    system = system.model_copy(update={"step_seconds": _step_seconds(system)})
    return LookAhead(name=name or program.title, system=system).changed(**declared | settings)


def _definitions(source: Any, settings: dict[str, Any]) -> Definitions:
    """The names that a `System` defines. A bare step function takes the rest of its `System` from the settings."""
    if not isinstance(source, System):
        if not settings.keys() & {"state_names", "starts"}:
            raise FormulasmithError(
                "A function alone is not a problem. Give a step function as "
                "System(step, state_names=..., actions=..., discount=..., starts=...), "
                "or an episode as Simulator(episode, variables=..., minimise=...)."
            )
        source = System(source, **{name: settings.pop(name) for name in NAMES[1:] if name in settings})
    return Definitions(str(source.name) or getattr(source.step, "__name__", "system"), vars(source))


def _step_seconds(system: OwnSystem) -> float | None:
    """The measured seconds for one step, or None unless the step is far slower than the default estimate.

    A search's budgets depend on this figure, so it is rounded down to a power of 4 and cached on disk to stay the
    same.
    """
    path = (
        cache_folder()
        / "systems"
        / hashlib.sha256(system.model_dump_json(exclude={"pickled"}).encode()).hexdigest()
    )
    with contextlib.suppress(OSError, ValueError):
        return float(path.read_text()) or None
    task, times = LookAhead(system=system, budget=1), [math.inf]
    starts = task.draw_starts(np.random.default_rng(0), "train", np.arange(_TIMED_STEPS))
    with contextlib.suppress(FormulasmithError):  # A planner reports a failure if it meets one.
        for _ in range(4):
            started = time.perf_counter()
            task.step(starts, np.arange(_TIMED_STEPS) % len(system.actions))
            times.append((time.perf_counter() - started) / _TIMED_STEPS)
    is_slow = _FAR_SLOWER * task.world.step_seconds < min(times) < math.inf
    seconds = 4.0 ** math.floor(math.log(min(times), 4)) if is_slow else 0.0
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(repr(seconds))
    return seconds or None
