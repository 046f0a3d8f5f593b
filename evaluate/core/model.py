"""The base of all settings and stored records."""

from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from formulasmith.errors import FormulasmithError, unknown


class Model(BaseModel):
    """Validated, immutable data that can be written as JSON. Bad values raise our own error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    incidental: ClassVar[tuple[str, ...]] = ()
    """Fields in which a resumed run may differ from the stored one."""
    observed: ClassVar[tuple[str, ...]] = ()
    """Fields that were found by running a user's code. Runs of earlier formats may lack them."""

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise _explained(error, type(self)) from None

    @classmethod
    def of(cls, **fields: Any) -> Self:
        """Call the constructor without static types, for values that validation converts or narrows."""
        return cls(**fields)


def first_change(before: Any, after: Any, name: str = "") -> str:
    """The first difference between two models, in words, or "" if they differ only in `incidental` fields."""
    if before == after:
        return ""
    if isinstance(before, Model) and isinstance(after, Model):
        keys = sorted(type(before).model_fields | type(after).model_fields)
        for key in sorted(keys, key=lambda key: (key != "kind", key in after.observed)):
            old, new = getattr(before, key, None), getattr(after, key, None)
            if key in after.observed and old is not None and old != new:
                return "the problem behaves differently, through its code or a variable, file or package that it uses"
            if key not in (*after.incidental, *after.observed) and (
                change := first_change(old, new, _label(after, key))
            ):
                return change
        return ""
    if isinstance(before, tuple) and before and isinstance(before[0], Model) and len(before) == len(after):
        return next(filter(None, map(first_change, before, after, strict=True)), "")
    if isinstance(before, dict) and isinstance(after, dict):
        return next(
            filter(None, (first_change(before.get(key), after.get(key), key) for key in before | after)), ""
        )
    shown = [
        value[0] if isinstance(value, tuple) and value == value[:1] * 2 else value
        for value in (before, after)
    ]
    change = f"{name} was {shown[0]} and is now {shown[1]}"
    return change if len(change) < 200 and "\n" not in change else f"there is a change in {name}"


def _label(model: Model, key: str) -> str:
    """What a user would call the field."""
    field = type(model).model_fields.get(key)
    return (field and field.title) or key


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
