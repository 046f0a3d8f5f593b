"""Reading a Gymnasium environment as a finite MDP. Its transition table `P` is first checked against real play."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
lazy from scipy.special import bdtr, bdtrc

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.mdp.arrays import OwnMdp, require_size

_PASSIVE_WRAPPERS = (
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "HumanRendering",
    "TimeLimit",
)
_STEPS = 20_000
_STEPS_AN_EPISODE = 200
_STEPS_BETWEEN_JUMPS = 5
_FALSE_ALARM = 1e-9
_REMEDY = "Give the MDP as arrays instead."

Table = dict[tuple[int, int], dict[tuple[int, float, bool], float]]
"""For each state and action, the probability of each next state, reward and `terminated`."""


def read_environment(environment: Any) -> OwnMdp:
    """`environment` is a Gymnasium id, or an environment that was already made."""
    environment = _made(environment) if isinstance(environment, str) else environment
    inner = getattr(environment, "unwrapped", None)
    if inner is None or not hasattr(inner, "P") or not hasattr(inner, "initial_state_distrib"):
        raise FormulasmithError(
            "That environment does not list its transitions. Use a toy-text one, such as FrozenLake-v1, "
            "or play it in a simulator of your own."
        )
    time_limit = _time_limit_of_passive_wrappers(environment)
    before = dict(vars(inner))
    try:
        table, start = _table(inner.P), np.array(inner.initial_state_distrib, float)
        world = OwnMdp.of(
            states=len(inner.P),
            actions=len(inner.P[0]),
            outcomes=[
                (*pair, y, chance, r) for pair, row in table.items() for (y, r, _), chance in row.items()
            ],
            start=start.tolist(),
            terminal=_terminal_states(table, start),
            time_limit=time_limit,
        )
        _require_playing_as_listed(inner, table, start, world)
    except FormulasmithError:
        raise
    except Exception as error:
        raise FormulasmithError(f"The environment failed with {type(error).__name__}: {error}.") from None
    finally:
        # The check stepped and seeded the environment, which may be the user's own object, so restore it.
        vars(inner).clear()
        vars(inner).update(before)
    return world


def _made(name: str) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise FormulasmithError(
            "Gymnasium environments need a further package: pip install gymnasium"
        ) from None
    try:
        return gymnasium.make(gymnasium.spec(name))  # An id with a colon would import a module.
    except gymnasium.error.Error as error:
        raise FormulasmithError(f"Gymnasium cannot make {name!r}: {error}") from None


def _time_limit_of_passive_wrappers(environment: Any) -> int | None:
    """Return the step limit registered with the environment's id, and refuse wrappers that may change the MDP.

    The registered limit is ignored, with a note. Any other limit is part of the user's problem, so it is refused.
    """
    import gymnasium

    inner, limit = environment.unwrapped, None
    registered = inner.spec and gymnasium.registry.get(inner.spec.id)
    while environment is not inner:
        name = type(environment).__name__
        if name not in _PASSIVE_WRAPPERS or type(environment) is not getattr(gymnasium.wrappers, name):
            raise FormulasmithError(
                f"The wrapper {name} may change the environment, and only its table P can be simulated. "
                f"Leave the wrapper out, or put its effect into arrays of transitions and rewards."
            )
        if name == "TimeLimit":
            limit = environment._max_episode_steps
            if not registered or limit != registered.max_episode_steps:
                raise FormulasmithError(
                    f"The wrapper TimeLimit ends an episode after {limit} steps, which an MDP's states cannot show. "
                    f"Leave it out. For one episode of that length, use --on-terminal stop --horizon {limit}."
                )
        environment = environment.env
    return limit


def _table(listed: Any) -> Table:
    require_size(len(listed), len(listed[0]))
    table: Table = defaultdict(lambda: defaultdict(float))
    for state in range(len(listed)):
        for action in range(len(listed[0])):
            for chance, successor, reward, done in listed[state][action]:
                if chance:
                    table[state, action][int(successor), float(reward), bool(done)] += float(chance)
    return table


def _terminal_states(table: Table, start: Any) -> list[int]:
    """The reachable states in which an episode ends.

    Gymnasium marks transitions as terminal, not states, so all reachable transitions into a state must agree.
    """
    ways_out: dict[int, list[tuple[int, float, bool]]] = defaultdict(list)
    for (state, _), row in table.items():
        ways_out[state] += row
    going, ending = set(np.flatnonzero(start).tolist()), set()
    waiting = list(going)
    while waiting:
        for successor, _, done in ways_out[waiting.pop()]:
            if done:
                ending.add(successor)
            elif successor not in going:
                going.add(successor)
                waiting.append(successor)
    if both := going & ending:
        raise FormulasmithError(
            f"Reaching state {min(both)} ends some of the environment's episodes and not others. "
            "Give the ending a state of its own."
        )
    return sorted(ending)


def _require_playing_as_listed(inner: Any, table: Table, start: Any, world: OwnMdp) -> None:
    """Play random actions, and raise if the starts or the transitions contradict the environment's own tables."""
    rng, starts = np.random.default_rng(0), Counter[int]()
    seen: dict[tuple[int, int], Counter[Any]] = defaultdict(Counter)
    # Random play reaches few of Taxi's states. Gymnasium's own environments can be set to any state.
    jumps = any(kind.__module__.startswith("gymnasium.envs.toy_text") for kind in type(inner).__mro__)
    targets = np.setdiff1d(range(world.states), world.terminal)
    inner.render_mode = None
    inner.reset(seed=0)
    state, ended = 0, True
    for step, action in enumerate(rng.integers(world.actions, size=_STEPS).tolist()):
        if ended or not step % _STEPS_AN_EPISODE:
            starts[state := int(inner.reset()[0])] += 1
        elif jumps and step > _STEPS // 2 and not step % _STEPS_BETWEEN_JUMPS:
            inner.s = state = int(rng.choice(targets))
        successor, reward, ended, truncated, _ = inner.step(action)
        outcome = int(successor), float(reward), bool(ended)
        if truncated or outcome not in table[state, action]:
            raise FormulasmithError(
                f"The environment has a rule that its table P does not show: in state {state}, action {action} "
                f"{'cut the episode short' if truncated else f'led to state {outcome[0]} and paid {outcome[1]:g}'}. "
                + _REMEDY
            )
        seen[state, action][outcome] += 1
        state = outcome[0]
    for what, pairs in (
        ("starts do not follow its initial_state_distrib", [(starts, dict(enumerate(start)))]),
        ("steps do not follow the probabilities in its table P", [(seen[key], table[key]) for key in seen]),
    ):
        if _improbable(pairs):
            raise FormulasmithError(f"The environment's {what}. {_REMEDY}")


def _improbable(samples: list[tuple[Counter[Any], dict[Any, float]]]) -> bool:
    """Whether any observed count lies far out in a tail of the binomial distribution that its probability implies."""
    counts, totals, chances = np.array(
        [(seen[key], seen.total(), min(chance, 1)) for seen, row in samples for key, chance in row.items()]
    ).T
    totals = totals.astype(int)
    return bool(
        np.minimum(bdtr(counts, totals, chances), bdtrc(counts - 1, totals, chances)).min() < _FALSE_ALARM
    )
