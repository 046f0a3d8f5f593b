"""The simulators' speed on one core, beside that of the other implementations in `peers`."""

import contextlib
import functools
import itertools
import os
import subprocess

import numba
import numpy as np
import peers
from common import best_time, header, row

import formulasmith
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.past_tests.problem import PastTests
from formulasmith.formulas import interpreter
from formulasmith.formulas.operators import OPERATORS
from formulasmith.formulas.program import PRECISIONS, whole_lanes


@contextlib.contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def episode_seconds(task, text, precision="single", episodes=None, work=0.04):
    """Return the seconds that `score` takes for one episode, on one thread.

    Each call has a new seed, so the time includes drawing the episodes, as it does for a user.
    """
    seeds = itertools.count()
    count = (
        task.sampling("all").fixed or episodes or whole_lanes(int(work / task.cost(task.policy(text))) + 1)
    )

    def call():
        formulasmith.score(
            task, text, episodes=max(count, 2), precision=precision, seed=next(seeds), workers=1
        )

    return best_time(call, 3) / (task.sampling("all").fixed or max(count, 2))


def pull_nanoseconds(text, precision="single", episodes=None, name="bernoulli", **settings):
    task = formulasmith.problem(name, **{"horizon": 1000} | settings)
    return 1e9 * episode_seconds(task, text, precision, episodes) / task.horizon[0]


def against_jax():
    """Time a bandit pull against JAX and NumPy. Each gets its better batch size, and JAX its better array layout."""
    header("case", "formula", "precision", "`score`, ns a pull", "JAX", "NumPy")
    cases = {
        "2 arms": {},
        "5 arms": {"arms": 5},
        "10 arms": {"arms": 10},
        "100 arms": {"arms": 100},
        "horizon 100": {"horizon": 100},
        "Gaussian rewards": {"name": "gaussian"},
        "batches of 100": {"batch": 100},
        "delay 100": {"delay": 100},
        "drift 1": {"drift": 1},
    }
    with one_core():
        for (label, case), text, precision in itertools.product(cases.items(), peers.INDICES, PRECISIONS):
            if precision == "double" and (text != "ucb1" or "arms" not in label):
                continue
            arms, horizon, dtype = case.get("arms", 2), case.get("horizon", 1000), PRECISIONS[precision]
            batches = [np.random.default_rng(0).random((arms, size // arms), dtype) for size in (2048, 16384)]

            def nanoseconds(simulators, batches=batches, horizon=horizon):
                each = itertools.product(simulators, batches)
                return min(
                    1e9 * best_time(functools.partial(f, m), 2) / m.shape[1] / horizon for f, m in each
                )

            ours = pull_nanoseconds(text, precision, **case)
            variant = {key: case[key] for key in ("name", "batch", "delay", "drift") if key in case}
            layouts = (True, False) if arms > 10 else (True,)
            theirs = [nanoseconds([peers.jax_bandit(horizon, first, text, **variant) for first in layouts])]
            if text == "ucb1" and not variant:
                theirs.append(
                    nanoseconds([functools.partial(peers.numpy_ucb1, horizon=horizon, dtype=dtype)])
                )
            cells = [f"{time:.2f} ({time / ours:.1f}×)" for time in theirs]
            shown = f"`{text}`" if len(text) < 12 else "found"
            row(label, shown, precision, f"{ours:.2f}", *[*cells, ""][:2])


def overhead():
    """Compare `score` with the bare kernel, which is timed on episodes that are already drawn."""
    header("horizon", "kernel, ns an episode", "with variance reduction", "`score`", "ratios")
    with one_core():
        for horizon in (30, 100, 1000):
            task, episodes = formulasmith.problem("bernoulli", horizon=horizon), Episodes(0, "all", 0, 16_384)
            plays = [
                functools.partial(task.play, [task.policy("ucb1")], episodes, "single", on)
                for on in (False, True)
            ]
            kernels = [1e9 * best_time(play) / episodes.length for play in plays]
            whole = 1e9 * episode_seconds(task, "ucb1", work=0.1)
            ratios = " and ".join(f"{whole / kernel:.2f}" for kernel in kernels)
            row(horizon, *(f"{time:.0f}" for time in (*kernels, whole)), ratios)


@numba.njit
def _aligned_zeros(length, like):
    return interpreter.aligned_zeros(length, like)


@numba.njit
def _repeat_instruction(code, memory, length, times):
    for _ in range(times):
        interpreter.execute(code, 0, 1, memory, 0, length)


def operators():
    """Time the interpreter's loop for each operator, on rows that fit in the L1 cache."""
    header("operator", "single, ns", "in divisions", "double, ns", "in divisions")
    length, times, rng = 1024, 2000, np.random.default_rng(0)

    def nanoseconds(name, operands, dtype):
        memory = _aligned_zeros(3 * length, np.empty(0, dtype))
        memory[: 2 * length] = operands
        code = np.array([[interpreter.OPCODES[OPERATORS[name]], 2 * length, 0, -1, length, -1]])
        return 1e9 * best_time(lambda: _repeat_instruction(code, memory, length, times)) / (length * times)

    reals = rng.uniform(0.01, 20, 2 * length)
    cases = {f"`{name}`": (name, reals) for name in OPERATORS}
    cases["`log` of a count"] = ("log", rng.integers(1, 1000, 2 * length))
    divisions = {dtype: nanoseconds("/", reals, dtype) for dtype in (np.float32, np.float64)}
    for label, case in cases.items():
        each = [(nanoseconds(*case, dtype), unit) for dtype, unit in divisions.items()]
        row(label, *(cell for time, unit in each for cell in (f"{time:.3f}", f"{time / unit:.1f}")))


def bandits():
    header("case", "single, ns a pull", "double")
    cases = {
        f"{name} rewards": ("mean + 2/n", {"name": name})
        for name in ("bernoulli", "gaussian", "truncated-gaussian")
    }
    sales = [[(2000, 100 + test, 3000.0, 2e5), (2000, 100, 2500.0 + 10 * test, 2e5)] for test in range(50)]
    cases["revenue rewards"] = ("mean + 2/n", {"name": PastTests(experiments=sales)})
    cases |= {
        f"horizon {horizon:,}": ("ucb1", {"horizon": horizon}) for horizon in (10, 100, 10_000, 1_000_000)
    }
    cases |= {f"{count:,} episodes": ("ucb1", {"episodes": count}) for count in (256, 16_384)}
    cases |= {
        "batches of 100": ("ucb1", {"batch": 100}),
        "delay 100": ("ucb1", {"delay": 100}),
        "drift 2": ("ucb1", {"drift": 2}),
    }
    cases |= {
        f"`{name}`": (name, {}) for name in formulasmith.problem("bernoulli").baselines if name != "optimal"
    }
    for label, (text, settings) in cases.items():
        row(
            label,
            *(f"{pull_nanoseconds(text, precision, **settings):.2f}" for precision in ("single", "double")),
        )


def against_smpybandits():
    """Time a bandit pull against SMPyBandits, if SMPYBANDITS_PYTHON names a Python that has it installed.

    SMPyBandits needs scipy<1.14, so it cannot share our environment.
    """
    if python := os.environ.get("SMPYBANDITS_PYTHON"):
        header("policy", "ours in double, ns a pull", "SMPyBandits")
        for ours, theirs in (("thompson", "Thompson"), ("kl-ucb", "klUCB"), ("ucb1", "UCB")):
            printed = subprocess.run(
                [python, "-c", peers.SMPYBANDITS, theirs], capture_output=True, text=True, check=True
            ).stdout
            mine, other = pull_nanoseconds(ours, "double"), 1e9 * float(printed.split()[-1])
            row(f"`{ours}`", f"{mine:.1f}", f"{other:,.0f} ({other / mine:,.0f}×)")


def threads():
    header("threads", "ns a pull", "speed-up")
    options = {"horizon": 1000, "episodes": 400_000, "precision": "single"}
    times = [
        best_time(lambda count=count: formulasmith.score("bernoulli", "ucb1", workers=count, **options))
        for count in (1, 2)
    ]
    for count, time in enumerate(times, 1):
        row(count, f"{time / 0.4:.2f}", f"{times[0] / time:.2f}")


def planners():
    header("problem", "budget", "ours, ns an expansion", "numba, formula compiled in", "plain Python")
    for budget in (2, 5, 20, 100, 1000, 10_000):
        starts = np.random.default_rng(0).uniform(-1, 1, (max(50_000 // budget // 16, 1) * 16, 2))
        task, expansions = (
            formulasmith.problem("double-integrator", budget=budget, initial="random"),
            50 * budget,
        )
        ours = 1e9 * episode_seconds(task, "-abs(y + v)", episodes=len(starts)) / expansions
        compiled = (
            1e9
            * best_time(lambda s=starts, b=budget: peers.compiled_planner(s, b, 50), 3)
            / len(starts)
            / expansions
        )
        few = starts[: max(200 // budget, 1)].tolist()
        plain = (
            1e9
            * best_time(lambda s=few, b=budget: peers.plain_planner(s, b, 10), 2)
            / len(few)
            / (10 * budget)
        )
        row(
            "double integrator",
            budget,
            f"{ours:.0f}",
            f"{compiled:.0f} ({compiled / ours:.1f}×)",
            f"{plain:,.0f} ({plain / ours:.0f}×)",
        )
    for name, label in (("pendulum", "pendulum"), ("hiv", "HIV, 64 new starts")):
        task = formulasmith.problem(name, budget=10, initial="random")
        row(
            label,
            10,
            f"{1e9 * episode_seconds(task, 'optimistic', episodes=64) / task.steps / 10:.0f}",
            "",
            "",
        )
    row(
        "function search, a simulation",
        500,
        f"{1e9 * episode_seconds(formulasmith.problem('function-search'), 'uct') / 500:.0f}",
        "",
        "",
    )


def mdps():
    header("problem", "policy", "µs a decision")
    cases = [(name, {}, "greedy") for name in ("chain", "double-loop", "grid")]
    cases += [("grid", {"prior": "flat"}, text) for text in formulasmith.problem("grid").baselines]
    cases += [("random-mdp", {"states": states}, "r-max") for states in (5, 20, 50, 200, 500)]
    cases.append(("random-mdp", {"states": 500}, "beb"))
    for name, settings, text in cases:
        task = formulasmith.problem(name, **settings)
        time = episode_seconds(
            task, text, episodes=int(np.clip(0.05 / task.cost(task.policy(text)), 1, 2000))
        )
        row(
            ", ".join([name, *(f"{key} {value}" for key, value in settings.items())]),
            f"`{text}`",
            f"{1e6 * time / task.steps:.2f}",
        )
