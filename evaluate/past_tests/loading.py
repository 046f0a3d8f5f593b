"""From a file or a DataFrame to a problem."""

from typing import Any

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.past_tests.logs import read_log
from formulasmith.evaluate.past_tests.problem import PastTests
from formulasmith.evaluate.past_tests.reading import Reading


def load(source: Any, name: str, settings: dict[str, Any]) -> PastTests:
    name = name or "DataFrame"
    reading = Reading(
        **{option: settings.pop(option) for option in Reading.model_fields if option in settings}
    )
    for setting in settings.keys() & {"arms", "prior"}:
        raise FormulasmithError(f"The experiments in {name} decide the {setting}. Leave that setting out.")
    # Try the settings first: a large log takes a while to read.
    PastTests(**{"experiments": [[(1, 0, 0, 0)] * 2], **settings})
    return PastTests(**{"name": name, **read_log(source, reading)._asdict(), **settings})
