"""How a table of past tests is to be read: the user's options."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from formulasmith.errors import FormulasmithError, require_choice
from formulasmith.evaluate.core.model import Model


def _conditions(given: Any) -> Any:
    """Convert `where`, given as {"metric": 1}, {"country": ["US", "CA"]} or ["metric=1"], to lists of text by name."""
    if isinstance(given, Mapping):
        listed = {
            name: value if isinstance(value, list | tuple | set) else [value] for name, value in given.items()
        }
        return {str(name): [*map(str, values)] for name, values in listed.items()}
    if not isinstance(given, str | list | tuple):
        return given
    conditions: dict[str, list[str]] = {}
    for text in [given] if isinstance(given, str) else given:
        name, equals, value = str(text).partition("=")
        if not equals:
            raise FormulasmithError(
                "Write --where as NAME=VALUE or NAME!=VALUE, as in --where metric=purchase."
            )
        conditions.setdefault(name.strip(), []).append(value.removeprefix("="))
    return conditions


class Reading(Model):
    columns: dict[str, str] = {}
    where: Annotated[dict[str, tuple[str, ...]], BeforeValidator(_conditions)] = {}
    cumulative: bool | None = None
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.decimal is not None:
            require_choice("decimal mark", self.decimal, (".", ","))
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError, ValueError:
            raise FormulasmithError(f"Unknown encoding {self.encoding!r}. Try cp1252 or utf-16.") from None
        return self
