"""The run record: one JSON file in a folder, replaced atomically. Reading it executes nothing."""

import contextlib
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator
lazy import filelock

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.model import Model
from formulasmith.evaluate.core.results import Result
from formulasmith.evaluate.mixture import AnyTask
from formulasmith.formulas.formula import parse
from formulasmith.search.checkpoint import Checkpoint
from formulasmith.search.settings import Settings

FORMAT = 5
"""The version of the record's format. An older record is read through `_migrated`, with defaults for new fields."""
FILE = "run.json"
_PARTIAL = "run.json.partial"
_WAITING = "run.newer.json"
"""The name of a complete record that has yet to replace FILE."""
_LOCK = "run.lock"
_MAX_BYTES = 256 << 20


class Milestone(Model):
    """A new best formula, with its score on the training episodes of the round in which it was found."""

    generation: int
    seconds: float
    value: float
    formula: str


class Report(Model):
    """The results after a number of generations."""

    generations: int
    candidates: int
    complete_size: int
    hurried: bool
    formulas: tuple[Result, ...]
    """The formulas in order of rank, best first."""
    baselines: tuple[Result, ...]
    """The baselines, best on validation first. The table's differences are measured from the first."""
    lineages: tuple[tuple[tuple[int, str, str], ...], ...]
    """For each formula, its ancestors from the first on: generation, move and text."""
    best_possible: float | None
    recommended_rank: int = 1
    """The rank of the smallest formula that is nearly as good as rank 1."""
    recommended_baseline: int | None = None
    """The index of a baseline that is clearly better than rank 1, and is recommended instead."""

    @property
    def recommended_row(self) -> Result:
        place = self.recommended_baseline
        return self.formulas[self.recommended_rank - 1] if place is None else self.baselines[place]


class Record(Model):
    """Everything that a run stores: the problem, the settings, the latest checkpoint and any results."""

    format: int = FORMAT
    problem: AnyTask
    settings: Settings
    status: Literal["unfinished", "finished"] = "unfinished"
    time_limit: float | None = None
    generation_limit: int | None = None
    seconds: float = 0.0
    versions: dict[str, str] = {}
    report: Report | None = None
    milestones: tuple[Milestone, ...] = ()
    checkpoint: Checkpoint = Checkpoint()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.report and not (
            self.report.baselines and 0 < len(self.report.formulas) == len(self.report.lineages)
        ):
            raise FormulasmithError("its results are empty.")
        if self.report and not (
            0 < self.report.recommended_rank <= len(self.report.formulas)
            and 0 <= (self.report.recommended_baseline or 0) < len(self.report.baselines)
        ):
            raise FormulasmithError("it recommends a row that it does not have.")
        for found in self.report.formulas if self.report else ():
            parse(found.formula, self.problem.variables)
        return self


def read_record(folder: Path) -> Record:
    path = folder if folder.name == FILE else folder / FILE
    try:
        fields = json.loads(_latest_bytes(path))
        newer = fields["format"] > FORMAT
        if not newer:
            return Record(**_migrated(fields))
    except FileNotFoundError, NotADirectoryError:
        raise FormulasmithError(
            f"There is no run at {folder}. Give the folder that discover wrote."
        ) from None
    except OSError as error:
        raise FormulasmithError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = str(error).rstrip(".") if isinstance(error, ValueError) else "it is not a run record"
        raise FormulasmithError(
            f"{path} is damaged: {cause}. Restore it from a copy, or search again."
        ) from None
    raise FormulasmithError(
        f"{path} has format {fields['format']}, from a newer formulasmith. Upgrade to open it."
    )


def _latest_bytes(path: Path) -> bytes:
    def contents(file: Path) -> bytes:
        if file.stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is over {_MAX_BYTES >> 20} MB")
        return file.read_bytes()

    try:
        return contents(path.with_name(_WAITING))
    except FileNotFoundError:
        return contents(path)


def _migrated(fields: dict[str, Any]) -> dict[str, Any]:
    """Convert an older record's fields. Checkpoints up to format 3 hold progress in tuning, which is dropped."""
    if fields["format"] > 3:
        return fields
    checkpoint = dict(fields["checkpoint"])
    checkpoint.pop("tuning_work", None)
    checkpoint["islands"] = [[place for place, _ in island] for island in checkpoint["islands"]]
    return fields | {"checkpoint": checkpoint}


def write_record(folder: Path, record: Record, patience: float = 0.0) -> None:
    """Replace the folder's record atomically.

    Windows cannot replace a file that a reader holds open. After retrying for `patience` seconds, the new record is
    left beside the old one, and `read_record` prefers it.
    """
    partial = folder / _PARTIAL
    try:
        with partial.open("wb") as file:
            file.write(record.model_dump_json().encode())
            file.flush()
            os.fsync(file.fileno())
        try:
            _replace(partial, folder / _WAITING, patience)
        except PermissionError:
            if patience:
                raise
            return  # A later checkpoint will do.
        with contextlib.suppress(PermissionError):
            _replace(folder / _WAITING, folder / FILE, patience)
    except OSError as error:
        raise FormulasmithError(
            f"Cannot write to {folder}: {error.strerror}. "
            "Any earlier checkpoint is whole; make room, then use --resume."
        ) from None
    finally:
        partial.unlink(missing_ok=True)


def _replace(source: Path, target: Path, patience: float) -> None:
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(0.05)
    os.replace(source, target)


def new_folder(problem_name: str) -> Path:
    """The first free `runs/NAME-1`, `runs/NAME-2` and so on."""
    stem = re.sub(r"[^\w-]+", "-", Path(problem_name).stem)[:40].strip("-") or "run"
    with _writing(Path("runs")):
        Path("runs").mkdir(exist_ok=True)
        for number in itertools.count(1):
            with contextlib.suppress(FileExistsError):
                (folder := Path("runs") / f"{stem}-{number}").mkdir()
                break
    return folder


@contextlib.contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FormulasmithError(
            f"Cannot write a run to {folder}: {error.strerror}. Choose another --out."
        ) from None


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Lock the folder against other processes. The system releases the lock if this process is killed."""
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / FILE).exists() and {path.name for path in folder.iterdir()} - {
            _LOCK,
            _PARTIAL,
            _WAITING,
        }:
            raise FormulasmithError(f"{folder} holds other files. Choose a new or empty folder for --out.")
        lock = filelock.FileLock(folder / _LOCK, timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise FormulasmithError(
                f"Another search is writing to {folder}. Wait for it, or choose another --out."
            ) from None
    try:
        yield
    finally:
        lock.release()
