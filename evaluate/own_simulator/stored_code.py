"""A simulator's code in a form that a run can store and a worker can load."""

import functools
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import PrivateAttr

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.model import Model
from formulasmith.evaluate.core.own_code import OwnCode, Program, untrusted
from formulasmith.evaluate.core.pickling import PYTHON, pickled, unpickled
from formulasmith.evaluate.own_simulator.settings import Simulator


class Loaded(NamedTuple):
    episode: Any
    instances: list[Any]


class Code(Model):
    """Either a file's source, or a pickle of functions that have no file of their own, as in a notebook."""

    incidental = ("pickled", "python")
    file: OwnCode | None = None
    pickled: str = ""
    """The pickle of the episode and its instances, in base 64."""
    python: str = ""
    """The Python version that wrote the pickle, which matters because the pickle holds bytecode."""

    _folder: str | None = PrivateAttr(None)
    """The folder in which the code runs. It is None, which forbids running, unless the user gave or trusts the code."""

    @staticmethod
    def of_program(program: Program) -> Code:
        return Code(file=program.code).trusted(program.folder)

    @staticmethod
    def of_functions(simulator: Simulator) -> Code:
        objects = simulator.episode, listed_instances(simulator.instances)
        return Code(pickled=pickled(objects, simulator.episode, "simulator"), python=PYTHON).trusted(
            Path.cwd()
        )

    def trusted(self, folder: Path) -> Code:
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
        else:
            episode, instances = unpickled(self.pickled, self.python, "simulator")
        # A function that the user compiled cannot take a Python object, and we compile it ourselves.
        return Loaded(getattr(episode, "py_func", episode), instances)


def listed_instances(given: Any) -> list[Any]:
    if given is None:
        return []
    if (
        isinstance(given, str | bytes | dict | frozendict | set)
        or hasattr(given, "columns")
        or not hasattr(given, "__len__")
    ):
        raise FormulasmithError(
            f"`instances` must be a list with one entry for each instance, not a {type(given).__name__}."
        )
    if not len(given):
        raise FormulasmithError("`instances` is empty. Leave it out, or list some.")
    return list(given)
