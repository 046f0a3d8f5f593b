"""Building a problem of traffic weights from a source of variants and settings."""

from collections.abc import Callable
from typing import Any

from formulasmith.evaluate.bandit.task import BanditTask
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.mixture import mixed
from formulasmith.evaluate.traffic.problem import Traffic, split_settings


def built_on(load: Callable[..., Task], settings: dict[str, Any]) -> Task:
    """The traffic problem on the past tests or prior that `load` returns. `load` gets the variants' settings."""
    own, others = split_settings(settings)
    return mixed(
        [
            part.changed(**own) if isinstance(part, Traffic) else _on(part, own)
            for part in load(**others).parts
        ]
    )


def _on(source: Task, settings: dict[str, Any]) -> Traffic:
    has_traffic = source.sampling("all").problems
    if isinstance(source, BanditTask) and source.after:
        settings = {"after": source.after} | settings
        source = source.changed(after=0)
    return Traffic.of(
        source=source, **{"name": source.name, "visitors": None if has_traffic else 1000} | settings
    )
