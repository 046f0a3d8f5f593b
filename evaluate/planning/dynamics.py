"""The compiled systems. Each steps a batch of states in place.

A batch is rows of a flat array, `stride` apart: the rows named below, then the state's, then the extra
variables'. The planners use it as the interpreter's memory, so a step's results are a formula's variables.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import hot, inline
from formulasmith.formulas.simd import (
    WIDTH,
    Lanes,
    flag_bits,
    floor,
    full,
    lane_numbers,
    load,
    store,
    store_where,
    where,
)
from formulasmith.formulas.vector_math import at_least

VARIABLES = ("depth", "reward", "gain", "discount", "mean", "std", "n", "t")
DEPTH, REWARD, GAIN, DISCOUNT, MEAN, STD, N, T, DONE, ACTION, STATE_ROW = range(len(VARIABLES) + 3)

DOUBLE_INTEGRATOR, HIV, PENDULUM, FUNCTION_SEARCH, OWN = range(5)

HIV_ACTIONS = ((0.0, 0.0), (0.7, 0.0), (0.0, 0.3), (0.7, 0.3))
FUNCTIONS = ("multimodal", "deceptive", "trap", "unimodal", "rough")
_NARROWEST = 1e-5


class Dynamics(NamedTuple):
    """What the compiled planners know of a system. `system` is one of the codes above."""

    system: int
    address: int
    """The address of the user's step, a C function `void step(double *values, int64 action)`."""
    python_address: int
    """The address of a callback to the step in Python, which settles any outcome that the compiled one gives up on."""
    state_size: int
    extras: int
    actions: int
    discount: float


@intrinsic  # type: ignore[untyped-decorator]
def _call_step(_: Any, address: Any, values: Any, action: Any) -> Any:
    """Call a step function by its address, because passing a function as an argument defeats numba's cache."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        data = context.make_array(signature.args[1])(context, builder, operands[1]).data
        kind = ir.FunctionType(ir.VoidType(), [data.type, ir.IntType(64)])
        builder.call(builder.inttoptr(operands[0], kind.as_pointer()), [data, operands[2]])
        return context.get_dummy_value()

    return types.none(types.int64, values, types.int64), generate


@inline
def _leave_for_report(model: Dynamics, state: Array, action: int, scratch: Array) -> bool:
    """Leave the failing state and action in `scratch` for the error message, and return False."""
    for row in range(model.state_size):
        scratch[row] = state[row]
    scratch[model.state_size] = action
    return False


@inline
def _step_own(model: Dynamics, state: Array, action: int, scratch: Array) -> bool:
    """Put the outcome of the user's step in `scratch`, falling back on Python. Return False if it is not finite."""
    for address in (model.address, model.python_address):
        for row in range(model.state_size):
            scratch[row] = state[row]
        _call_step(address, scratch, action)
        finite = True
        for row in range(model.state_size + model.extras + 2):
            finite &= math.isfinite(scratch[row])
        if finite:
            return True
    return _leave_for_report(model, state, action, scratch)


@hot
def repeats(model: Dynamics, state: Array, action: int, after: Array, reward: float, scratch: Array) -> bool:
    """Whether the user's step gives again the state and the reward that it gave in the tree.

    A random step must be refused, because a planner would pick its most favourable draws.
    """
    if not _step_own(model, state, action, scratch):
        return False
    same = scratch[model.state_size + model.extras] == reward
    for row in range(model.state_size):
        same &= scratch[row] == after[row]
    return same or _leave_for_report(model, state, action, scratch)


@hot
def step_batch(model: Dynamics, memory: Array, stride: int, count: int, scratch: Array) -> bool:
    """Step the first `count` states. Those whose action is negative may be skipped.

    If one fails, return False with its state and action in `scratch`.
    """
    state = STATE_ROW * stride
    if model.system == HIV:
        for i in range(0, count, WIDTH):
            _hiv(memory, stride, i, lane_numbers() < count - i)
        return True
    if model.system == DOUBLE_INTEGRATOR:
        for i in range(0, count, WIDTH):
            v = load(memory, state + stride + i)
            y = load(memory, state + i) + 0.1 * v
            store(memory, state + i, y)
            store(memory, state + stride + i, v + 0.1 * (2 * load(memory, ACTION * stride + i) - 1))
            store(memory, REWARD * stride + i, at_least(1 - y * y, 0))
        return True
    width = model.state_size + model.extras
    for i in range(count):
        action, done = int(memory[ACTION * stride + i]), 0.0
        a, b = memory[state + i], memory[state + stride + i]
        if action < 0:
            continue
        if model.system == PENDULUM:
            a, b, reward = _pendulum(a, b, 3.0 * (action - 1))
        elif model.system == FUNCTION_SEARCH:
            a, b = a + action * b / 2, b / 2
            reward, done = 0.0, 1.0 * (b < _NARROWEST)
        else:
            if not _step_own(model, memory[state + i :: stride], action, scratch):
                return False
            for row in range(2, width):
                memory[state + row * stride + i] = scratch[row]
            a, b, reward, done = scratch[0], scratch[1], scratch[width], scratch[width + 1]
        memory[state + i], memory[state + stride + i] = a, b
        memory[REWARD * stride + i], memory[DONE * stride + i] = reward, done
    return True


@inline
def _pendulum(angle: float, speed: float, volts: float) -> tuple[float, float, float]:
    """Ten Euler steps of 0.005 s. Angle 0 is upright."""
    inertia, torque, friction, motor, resistance = 1.91e-4, 0.055 * 9.81 * 0.042, 3e-6, 0.0536, 9.5
    for _ in range(10):
        push = (
            torque * math.sin(angle)
            - friction * speed
            - motor * motor * speed / resistance
            + motor * volts / resistance
        )
        angle, speed = angle + 0.005 * speed, speed + 0.005 * push / inertia
    angle = (angle + math.pi) % (2 * math.pi) - math.pi
    speed = min(max(speed, -15 * math.pi), 15 * math.pi)
    return (
        angle,
        speed,
        1 - (5 * angle * angle + 0.1 * speed * speed + volts * volts) / (27.5 * math.pi**2 + 9),
    )


Six = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]


@inline
def _hiv_rates(x: Six, e1: Lanes, e2: Lanes) -> Six:
    """Adams, Banks, Kwon and Tran's model, per ml and per day."""
    t1, t2, i1, i2, v, e = x
    a1, a2, infected = (1 - e1) * 8e-7 * v * t1, (1 - 0.34 * e1) * 1e-4 * v * t2, i1 + i2
    response = (
        infected * (0.3 * (infected + 500) - 0.25 * (infected + 100)) / ((infected + 100) * (infected + 500))
    )
    return (
        10_000 - 0.01 * t1 - a1,
        31.98 - 0.01 * t2 - a2,
        a1 - (0.7 + 1e-5 * e) * i1,
        a2 - (0.7 + 1e-5 * e) * i2,
        (1 - e2) * 70 * infected - 13 * v - a1 - a2,
        1 + e * (response - 0.1),
    )


@inline
def _moved(x: Six, h: Lanes, d: Six) -> Six:
    return (
        x[0] + h * d[0],
        x[1] + h * d[1],
        x[2] + h * d[2],
        x[3] + h * d[3],
        x[4] + h * d[4],
        x[5] + h * d[5],
    )


@hot
def _hiv(memory: Array, stride: int, i: int, wanted: Lanes) -> None:
    """Five days by RK4 with steps of 0.1 day. The model is stiff in a viral peak, so steps are split there."""
    at = STATE_ROW * stride + i
    x = (
        load(memory, at),
        load(memory, at + stride),
        load(memory, at + 2 * stride),
        load(memory, at + 3 * stride),
        load(memory, at + 4 * stride),
        load(memory, at + 5 * stride),
    )
    action, zero = load(memory, ACTION * stride + i), full(0, np.float64)
    e1, e2 = where((action == 1) | (action == 3), 0.7, zero), where(action >= 2, 0.3, zero)
    store_where(memory, REWARD * stride + i, wanted, 1000 * x[5] - 0.1 * x[4] - 20_000 * (e1 * e1 + e2 * e2))
    store_where(memory, DONE * stride + i, wanted, zero)
    for _ in range(50):
        parts = where(wanted, 1 + floor(0.1 * 1e-4 * x[4] / 2), zero)
        for part in range(10_000):
            if not flag_bits(parts > part):
                break
            h = where(parts > part, 0.1 / parts, zero)
            k1 = _hiv_rates(x, e1, e2)
            k2 = _hiv_rates(_moved(x, h * 0.5, k1), e1, e2)
            k3 = _hiv_rates(_moved(x, h * 0.5, k2), e1, e2)
            k4 = _hiv_rates(_moved(x, h, k3), e1, e2)
            x = _moved(
                _moved(_moved(_moved(x, h * (1 / 6), k1), h * (1 / 3), k2), h * (1 / 3), k3), h * (1 / 6), k4
            )
    for row in range(6):
        store_where(memory, at + row * stride, wanted, x[row])


@hot
def landscape(x: float, function: float, shift: float, mirror: float) -> float:
    """The probability of a reward at x in [0, 1], for the function with that index in FUNCTIONS."""
    x = 1 - x if mirror else x
    x = x + shift - math.floor(x + shift)
    if function == 0:
        return (math.sin(13 * x) * math.sin(27 * x) + 1) / 2
    if function <= 2:
        return x / 2 + (1 - 0.7 * x) * math.sin(5 * math.pi * x) ** (4 if function == 1 else 80)
    if function == 3:
        return math.sin(math.pi * x)
    return abs(math.sin(max(x, 1e-9) ** -5)) / 2 + (0.5 if x < 0.5 else 0.35)
