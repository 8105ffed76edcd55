"""Reads a run directory, whether its run is live, finished or crashed."""

import fcntl
import json
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from magnon_verl.core.protocol.errors import InputError, explain
from magnon_verl.core.protocol.run_hook import Checkpoint, RunHook, RunInfo
from magnon_verl.core.runs.best import best_step
from magnon_verl.core.runs.records import (
    HELD_OUT,
    RUN_FORMAT,
    TRAIN,
    Event,
    Recheck,
    SampleRecord,
    StepMetrics,
    Summary,
)

ModelT = TypeVar("ModelT", bound=BaseModel)


class RunDirectory:
    """The files of one run. Paths that it hands out follow the folder if that has been moved."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.run_file = self.path / "run.json"
        self.summary_file = self.path / "summary.json"
        self.metrics_file = self.path / "metrics.jsonl"
        self.rewards_file = self.path / "rewards.jsonl"
        self.validation_file = self.path / "validation.jsonl"
        self.events_file = self.path / "events.jsonl"
        self.log_file = self.path / "train.log"
        self.lock_file = self.path / ".lock"
        self.data_folder = self.path / "data"
        self.checkpoints_folder = self.path / "checkpoints"
        self.sets_folder = self.path / "validation_sets"

    def tasks_file(self, split: str) -> Path:
        """The run's copy of the tasks of `train`, `test` or a named validation set."""
        if split in (TRAIN, HELD_OUT):
            return self.data_folder / f"{split}.jsonl"
        return self.sets_folder / split / "tasks.jsonl"

    def samples_file(self, split: str) -> Path:
        """The answers to the tasks of `train`, `test` or a named validation set."""
        own = {TRAIN: self.rewards_file, HELD_OUT: self.validation_file}
        return own.get(split) or self.sets_folder / split / "answers.jsonl"

    def splits(self) -> list[str]:
        """`train`, `test`, and the named validation sets that have been answered."""
        named = sorted(file.parent.name for file in self.sets_folder.glob("*/answers.jsonl"))
        return [TRAIN, HELD_OUT, *named]

    def exists(self) -> bool:
        """Whether a run has started here."""
        return self.run_file.is_file()

    def is_live(self) -> bool:
        """Whether a `train` command is working here now."""
        try:
            with self.lock_file.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError:
            pass
        return False

    def info(self) -> RunInfo:
        """The latest attempt."""
        return self._moved(self._document(self.run_file, RunInfo))

    def summary(self) -> Summary:
        """Where the run stands. One that was killed reads as `failed`."""
        live = self.is_live()
        summary = self._document(self.summary_file, Summary)
        if summary.status == "running" and not live and not self.is_live():
            error = "The run was killed. The same command resumes it."
            return summary.model_copy(update={"status": "failed", "error": error})
        return summary

    def metrics(self) -> Iterator[StepMetrics]:
        """A record for each finished step, in order."""
        return read_lines(self.metrics_file, StepMetrics)

    def samples(self) -> Iterator[SampleRecord]:
        """Every answer sampled for training, by step."""
        return read_lines(self.rewards_file, SampleRecord)

    def validation_samples(self, split: str = HELD_OUT) -> Iterator[SampleRecord]:
        """Every answer to a held-out task, or to a task of a named set, by step."""
        return read_lines(self.samples_file(split), SampleRecord)

    def events(self) -> Iterator[Event]:
        """Starts, checkpoints and ends, over all attempts."""
        return read_lines(self.events_file, Event)

    def checkpoints(self) -> list[Checkpoint]:
        """The complete checkpoints that are still on disk, oldest first."""
        kept: dict[int, Checkpoint] = {}
        for event in self.events():
            if event.checkpoint and event.kind == "checkpoint_saved":
                kept[event.checkpoint.step] = self._here(event.checkpoint)
            elif event.checkpoint:
                kept.pop(event.checkpoint.step, None)
        return [kept[step] for step in sorted(kept) if kept[step].path.is_dir()]

    def selection_split(self) -> str:
        """The split whose pass rate says which step is best."""
        return str(self._validation_options().get("select_by", HELD_OUT))

    def best_checkpoint(self) -> Checkpoint | None:
        """Of the checkpoints on disk whose step was validated, the one that did best."""
        kept = {checkpoint.step: checkpoint for checkpoint in self.checkpoints()}
        history = self._document(self.summary_file, Summary).history(self.selection_split())
        step = best_step(history, kept)
        return None if step is None else kept[step]

    def replay(self, hook: RunHook) -> None:
        """Make again every call that the run made to its hooks. The hook's faults are raised."""
        run = self.info()
        for event in self.events():
            run = self._moved(event.run) if event.run else run
            self.deliver(event, run, hook)

    def deliver(self, event: Event, run: RunInfo, hook: RunHook) -> None:
        """Make the call that one event stands for."""
        if event.end:
            hook.on_finish(run, event.end)
        elif event.checkpoint is None:
            hook.on_start(run)
        elif event.kind == "checkpoint_saved":
            hook.on_checkpoint_saved(run, self._here(event.checkpoint))
        else:
            hook.on_checkpoint_deleted(run, self._here(event.checkpoint))

    def _validation_options(self) -> dict[str, Any]:
        options = self.info().recipe.get("validation")
        return options if isinstance(options, dict) else {}

    def _here(self, checkpoint: Checkpoint) -> Checkpoint:
        path = self.checkpoints_folder / checkpoint.path.name
        return checkpoint.model_copy(update={"path": path})

    def _moved(self, run: RunInfo) -> RunInfo:
        data = [d.model_copy(update={"path": self.data_folder / d.path.name}) for d in run.data]
        resumed = run.resumed_from and self._here(run.resumed_from)
        return run.model_copy(
            update={"directory": self.path, "data": tuple(data), "resumed_from": resumed}
        )

    def _document(self, file: Path, model: type[ModelT]) -> ModelT:
        try:
            fields = json.loads(file.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.path} is not a run directory: no {file.name}.") from None
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"Cannot read {file}: {error}") from None
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > RUN_FORMAT:
            raise InputError(f"{file} is in run format {version}. Upgrade magnon-verl-core.")
        try:
            return model.model_validate(fields)
        except ValidationError as error:
            raise InputError(f"{file}: {explain(error)}") from None


def recheck_file(folder: Path, name: str) -> Path:
    """Where a run or an evaluation keeps the findings of one stricter judge."""
    return folder / "rechecks" / f"{name}.jsonl"


def rechecks(folder: Path) -> dict[str, Iterator[Recheck]]:
    """The findings of each stricter judge in a run's or an evaluation's folder, by its name."""
    files = sorted((folder / "rechecks").glob("[!.]*.jsonl"))
    return {file.stem: read_lines(file, Recheck) for file in files}


def read_lines(
    file: Path, model: type[ModelT], wanted: Callable[[bytes], bool] | None = None
) -> Iterator[ModelT]:
    """The records of a file that may still be growing. `wanted` skips lines without parsing."""
    if not file.is_file():
        return
    with file.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            if line.isspace() or (wanted and not wanted(line)):
                continue
            try:
                yield model.model_validate_json(line.removeprefix(BOM_UTF8))
            except ValidationError as error:
                # A last line without its end is being written, or was when the run died.
                if line.endswith(b"\n"):
                    raise InputError(f"{file}:{number}: {explain(error)}") from None
