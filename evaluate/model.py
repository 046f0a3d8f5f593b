"""The base of all settings and stored records."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from formulasmith.errors import FormulasmithError, unknown


class Model(BaseModel):
    """Validated, immutable data that can be written as JSON. Bad values raise our own error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise _explained(error, type(self)) from None

    @classmethod
    def of(cls, **fields: Any) -> Self:
        """For values that validation converts or narrows, which a type checker cannot follow."""
        return cls(**fields)


def _explained(error: ValidationError, model: type[BaseModel]) -> FormulasmithError:
    first = error.errors()[0]
    if isinstance(cause := first.get("ctx", {}).get("error"), FormulasmithError):
        return cause
    key = str(first["loc"][0]) if first["loc"] else model.__name__
    if first["type"] == "extra_forbidden":
        return unknown("setting", key, (name for name in model.model_fields if name != "kind"))
    if first["type"] == "missing":
        return FormulasmithError(f"The setting {key!r} is missing.")
    return FormulasmithError(f"{key} cannot be {repr(first['input'])[:60]}: {first['msg'].lower()}.")
