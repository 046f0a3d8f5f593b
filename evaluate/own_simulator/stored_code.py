"""A simulator's code in a form that a run can store and a worker can load."""

import base64
import functools
import hashlib
import os
import pickle
import platform
import sys
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
from pydantic import PrivateAttr

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.model import Model
from formulasmith.evaluate.core.own_code import LOADING, MAX_BYTES, OwnCode, Program, is_own_file, untrusted
from formulasmith.evaluate.own_simulator.settings import Simulator

PYTHON = ".".join(platform.python_version_tuple()[:2])


class Loaded(NamedTuple):
    episode: Any
    instances: list[Any]


class Code(Model):
    """Either a file's source, or a pickle of functions that have no file of their own, as in a notebook."""

    incidental = ("pickled", "python")
    file: OwnCode | None = None
    pickled: str = ""
    """In base 64."""
    python: str = ""
    """The version that wrote the pickle, which holds bytecode."""

    _folder: str | None = PrivateAttr(None)
    """Where it runs. Only code that the user gave, or a run that they trust, has one."""

    @staticmethod
    def of_program(program: Program) -> "Code":
        return Code(file=program.code).trusted(program.folder)

    @staticmethod
    def of_functions(simulator: Simulator) -> "Code":
        contents = _pickled_whole(simulator.episode, listed_instances(simulator.instances))
        if len(contents) > MAX_BYTES:
            raise FormulasmithError(
                f"With its data, the simulator is over {MAX_BYTES >> 20} MB. "
                "Write it as a file that reads its data, since a run stores only a file's source."
            )
        return Code(pickled=base64.b64encode(contents).decode(), python=PYTHON).trusted(Path.cwd())

    def trusted(self, folder: Path) -> "Code":
        copy = self.model_copy()
        copy._folder = str(folder)
        return copy

    @property
    def folder(self) -> str:
        if self._folder is None:
            raise untrusted(self.file.file_name if self.file else "the simulator")
        return self._folder

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    def load(self) -> Loaded:
        if self.file:
            names = Program(self.file, self.folder).names
            episode, instances = names["episode"], listed_instances(names.get("instances"))
        elif self.python != PYTHON:
            raise FormulasmithError(
                f"The simulator was stored by Python {self.python}, and this is {PYTHON}. Give the Simulator itself."
            )
        else:
            try:
                episode, instances = pickle.loads(base64.b64decode(self.pickled))
            except Exception as error:
                raise FormulasmithError(
                    f"Cannot load the simulator: {type(error).__name__}: {error}."
                ) from None
        # A function that the user compiled cannot take a Python object, and we compile it ourselves.
        return Loaded(getattr(episode, "py_func", episode), instances)


def listed_instances(given: Any) -> list[Any]:
    if given is None:
        return []
    if (
        isinstance(given, str | bytes | dict | set)
        or hasattr(given, "columns")
        or not hasattr(given, "__len__")
    ):
        raise FormulasmithError(
            f"`instances` must be a list with one entry an instance, not a {type(given).__name__}."
        )
    if not len(given):
        raise FormulasmithError("`instances` is empty. Leave it out, or list some.")
    return list(given)


def _pickled_whole(episode: Any, instances: list[Any]) -> bytes:
    """With what it uses of the user's own modules, so that a worker needs neither them nor their old versions."""
    home = os.path.dirname(
        getattr(sys.modules.get(getattr(episode, "__module__", "")), "__file__", None) or ""
    )
    roots = tuple(os.path.join(os.path.abspath(folder), "") for folder in (os.getcwd(), home))
    with LOADING:
        files = {
            name: getattr(module, "__dict__", {}).get("__file__")
            for name, module in list(sys.modules.items())
        }
        own = [
            sys.modules[name]
            for name, file in files.items()
            if isinstance(file, str) and file.startswith(roots) and is_own_file(file)
            if name == sys.modules[name].__name__ and name not in cloudpickle.list_registry_pickle_by_value()
        ]
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        try:
            return bytes(cloudpickle.dumps((episode, instances)))
        except Exception as error:
            raise FormulasmithError(
                f"The simulator cannot be sent to a worker process: {error}. "
                "Make that object inside `episode`, or write the simulator as a file."
            ) from None
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)
