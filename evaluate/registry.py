"""Every kind of problem. A new kind is named here, and nowhere else outside its own folder."""

from collections.abc import Sequence
from typing import Annotated, Any

from formulasmith.errors import require_choice
from formulasmith.evaluate.bandit.settings import BANDITS, BanditSettings
from formulasmith.evaluate.core.kinds import Kind, Setting
from formulasmith.evaluate.mdp.settings import MDPS, MdpSettings
from formulasmith.evaluate.own_simulator.settings import OWN_SIMULATORS
from formulasmith.evaluate.past_tests.settings import PAST_TESTS, PastTestSettings
from formulasmith.evaluate.planning.settings import PLANNING, PlanningSettings
from formulasmith.evaluate.traffic.settings import TRAFFIC, TrafficSettings
lazy from formulasmith.evaluate.bandit.problem import Bandit as Bandit
lazy from formulasmith.evaluate.mdp.settings import Mdp as Mdp
lazy from formulasmith.evaluate.own_simulator.settings import Simulator as Simulator
lazy from formulasmith.evaluate.planning.settings import System as System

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


class ProblemSettings(
    BanditSettings, TrafficSettings, PastTestSettings, PlanningSettings, MdpSettings, total=False
):
    """The keywords that change a problem."""

    horizons: Annotated[
        Sequence[int], Setting(None, None, "Several horizons, at all of which a formula must do well.")
    ]
    also: Annotated[
        Any, Setting(list[str], "PROBLEM", "A further problem on which a formula must do well too.")
    ]
    trust_code: Annotated[
        bool, Setting(bool, None, "Allow the Python code that is stored in a run to be executed.")
    ]


def described(name: str, setting: Setting) -> str:
    """A setting's help text. If several kinds share its keyword, their descriptions are joined."""
    shared = [kind.settings[name] for kind in KINDS if name in kind.settings]
    return " ".join(each.description for each in (shared if setting in shared else [setting]))


def task_class(stored_kind: str) -> Any:
    """The subclass of Task for the `kind` that a run stores."""
    owners = {name: kind for kind in KINDS for name in kind.tasks}
    require_choice("kind of problem", stored_kind, owners)
    return owners[stored_kind].resolve(owners[stored_kind].tasks[stored_kind])


def stored_task(given: Any) -> Any:
    """Rebuild a Task from the dict of fields that a run stores. Any other value is returned as it is."""
    return task_class(str(given.get("kind")))(**given) if isinstance(given, dict) else given
