"""Running a user's problem file. Only a file that the user names is run; opening a run never does."""

import functools
import sys
import traceback
import types
from typing import Any

from formulasmith.errors import FormulasmithError


def explained(error: BaseException, file_name: str) -> str:
    """The error, and the line of the user's file on which it arose."""
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file_name
    ]
    place = f" on line {lines[-1]}" if lines else ""
    return (
        f"{type(error).__name__}{place}: {str(error).splitlines()[0][:200] if str(error) else 'no message'}"
    )


@functools.lru_cache(maxsize=16)
def run_source(source: str, file_name: str, folder: str) -> dict[str, Any]:
    """The file's names. As for a script, modules beside it can be imported while it loads."""
    module = types.ModuleType(f"formulasmith_problem_{abs(hash((source, file_name)))}")
    module.__file__ = f"{folder}/{file_name}"
    sys.modules[module.__name__] = module
    sys.path.insert(0, folder)
    try:
        exec(compile(source, file_name, "exec"), vars(module))  # noqa: S102
    except (Exception, SystemExit) as error:
        raise FormulasmithError(f"{file_name} failed with {explained(error, file_name)}") from None
    finally:
        sys.path.remove(folder)
    return vars(module)
