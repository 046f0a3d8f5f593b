"""From a Python file or a `Simulator` to a problem."""

import annotationlib
import contextlib
import inspect
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from formulasmith.errors import FormulasmithError, printable, require_between
from formulasmith.evaluate.core.own_code import Definitions, Program
from formulasmith.evaluate.core.policies import name_key
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.own_simulator import baselines, processes
from formulasmith.evaluate.own_simulator.problem import MAX_VARIABLES, Simulation, specification
from formulasmith.evaluate.own_simulator.settings import Simulator
from formulasmith.evaluate.own_simulator.stored_code import Code, listed_instances
from formulasmith.formulas.formula import text_of
from formulasmith.formulas.parsing import require_usable_names
from formulasmith.formulas.variables import Variable, Variables, by_name

_MAX_BASELINES = 50
_NOTICE_AFTER = 4.0


def load(source: Definitions | Simulator, name: str, settings: dict[str, Any]) -> Task:
    simulator = source if isinstance(source, Simulator) else _declared_in(source.names)
    name = name or str(simulator.name) or getattr(simulator.episode, "__name__", "simulator")
    try:
        variables, score_name = _variables(simulator.variables), _score_name(simulator)
        declared = _baselines(simulator.baselines, variables)
        _require_signature(simulator.episode, bool(listed_instances(simulator.instances)))
        code = Code.of_program(source) if isinstance(source, Program) else Code.of_functions(simulator)
        given = specification(code, variables, declared)
        with _notice(name):
            survey = processes.ask(given, given.key, "survey")
    except FormulasmithError as error:
        raise FormulasmithError(f"{name}: {error}") from None
    except processes.Died as died:
        raise FormulasmithError(
            f"{name}: the simulator's process crashed or stopped answering in its first episodes (status {died})."
        ) from None
    return Simulation(
        name=name,
        code=code,
        arguments=tuple(variables),
        meanings={name: found.meaning for name, found in variables.items() if found.meaning},
        score_name=score_name,
        minimise=simulator.minimise is not None,
        declared_baselines=declared,
        survey=survey,
        data_digests=tuple(sorted(survey.data_files.values())),
        fingerprint=survey.fingerprint + ("" if code.file else survey.checksum),
    ).changed(**settings)


@contextlib.contextmanager
def _notice(name: str) -> Iterator[None]:
    """Tell the user about the survey only if it takes some seconds, since its result is usually cached."""
    text = f"Trying {name} out, and compiling it if numba can. This is done once for each version of it."
    timer = threading.Timer(_NOTICE_AFTER, lambda: print(printable(text), file=sys.stderr))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _declared_in(names: Mapping[str, Any]) -> Simulator:
    for american, ours in (("minimize", "minimise"), ("maximize", "maximise")):
        if isinstance(names.get(american), str):
            names = {ours: names[american], **names}
    if isinstance(names.get("baseline"), Mapping) and "baselines" not in names:
        raise FormulasmithError("The simulator defines `baseline`. Name it `baselines`.")
    keys = ("variables", "minimise", "maximise", "baselines", "instances")
    return Simulator(names.get("episode"), **{key: names[key] for key in keys if key in names})  # type: ignore[arg-type]


def _variables(given: Any) -> Variables:
    is_listed = isinstance(given, list | tuple | Mapping) and all(isinstance(name, str) for name in given)
    if not (is_listed and given):
        raise FormulasmithError(
            '`variables` must list the names of the formula\'s arguments, as in variables = ["length", "slack"].'
        )
    require_between("the number of variables", len(given), 1, MAX_VARIABLES)
    require_usable_names(list(given))
    return by_name(
        *(Variable(name, str(given[name]) if isinstance(given, Mapping) else "") for name in given)
    )


def _score_name(simulator: Simulator) -> str:
    given = [name for name in (simulator.minimise, simulator.maximise) if name is not None]
    if len(given) != 1 or not isinstance(given[0], str) or not 0 < len(given[0].strip()) <= 80:
        raise FormulasmithError(
            'Give the score a short name with either `minimise` or `maximise`, as in minimise = "waiting time".'
        )
    return " ".join(given[0].split())


def _baselines(given: Any, variables: Variables) -> dict[str, str]:
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise FormulasmithError('`baselines` must map names to formulas, as in {"shortest": "-length"}.')
    require_between("the number of baselines", len(given), 0, _MAX_BASELINES)
    texts = {baselines.table_name(str(name), variables): text_of(text) for name, text in given.items()}
    if len({*map(name_key, texts)}) < len(given):
        raise FormulasmithError("Two baselines' names differ only in case or punctuation. Rename one.")
    baselines.declared(texts, variables)
    return texts


def _require_signature(episode: Any, has_instances: bool) -> None:
    wanted = "formula, rng" + ", instance" * has_instances
    try:
        signature = inspect.signature(episode, annotation_format=annotationlib.Format.STRING)
        bound = signature.bind(*wanted.split(", ")).arguments
    except TypeError, ValueError:
        reason = (
            ", since there are `instances`"
            if has_instances
            else ". It takes a third argument only with `instances`"
        )
        raise FormulasmithError(f"`episode` must be a function episode({wanted}){reason}.") from None
    if any(name in ("formula", "rng") and given != name for name, given in bound.items()):
        raise FormulasmithError(f"The arguments of `episode` are in another order than episode({wanted}).")
