"""Every kind of problem. A new kind is named here, and nowhere else outside its own folder."""

from typing import TYPE_CHECKING, Any

from formulasmith.errors import require_choice
from formulasmith.evaluate.bandit.settings import BANDITS
from formulasmith.evaluate.core.kinds import Kind
from formulasmith.evaluate.mdp.settings import MDPS
from formulasmith.evaluate.own_simulator.settings import OWN_SIMULATORS
from formulasmith.evaluate.past_tests.settings import PAST_TESTS
from formulasmith.evaluate.planning.settings import PLANNING
from formulasmith.evaluate.traffic.settings import TRAFFIC

if TYPE_CHECKING:
    from formulasmith.evaluate.bandit.problem import Bandit as Bandit
    from formulasmith.evaluate.own_simulator.settings import Simulator as Simulator

KINDS = [
    BANDITS,
    PAST_TESTS,
    TRAFFIC,
    OWN_SIMULATORS,
    PLANNING,
    MDPS,
    Kind(__package__, {"mixture": "mixture:Mixture"}),
]

BUILT_IN = {name: recipe for kind in KINDS for name, recipe in kind.built_in.items()}


def task_class(stored_kind: str) -> Any:
    owners = {name: kind for kind in KINDS for name in kind.tasks}
    require_choice("kind of problem", stored_kind, owners)
    return owners[stored_kind].resolve(owners[stored_kind].tasks[stored_kind])


def stored_task(given: Any) -> Any:
    """A Task from the fields that a run holds."""
    return task_class(str(given.get("kind")))(**given) if isinstance(given, dict) else given
