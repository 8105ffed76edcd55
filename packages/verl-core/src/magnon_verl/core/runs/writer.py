"""Writes a run directory, so that a kill at any moment leaves one that can be resumed."""

import fcntl
import json
import logging
import math
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import tenacity
from pydantic import BaseModel

from magnon_verl.core.machinery import registry
from magnon_verl.core.machinery.writing import append_lines, replacing, staging
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.run_hook import Checkpoint, RunEnd, RunHook, RunInfo, RunStatus
from magnon_verl.core.runs.directory import RunDirectory, recheck_file
from magnon_verl.core.runs.records import (
    HELD_OUT,
    RUN_FORMAT,
    Event,
    Recheck,
    SampleRecord,
    StepMetrics,
    Summary,
    Validation,
)
from magnon_verl.core.runs.weights import make_loadable

log = logging.getLogger(__name__)


class RunWriter(RunDirectory):
    """It keeps no state, so the command and the trainer on a cluster can each have their own."""

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and claim it. The claim ends with the process."""
        self._refuse_foreign_files()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = self.lock_file.open("ab")
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from None
        with lock:
            # A reader holds the lock for an instant, to see whether the run is live.
            retrying = tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(BlockingIOError),
                stop=tenacity.stop_after_attempt(20),
                wait=tenacity.wait_fixed(0.05),
            )
            try:
                retrying(fcntl.flock, lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except tenacity.RetryError:
                message = f"Another run is using {self.path}. Choose another --run-dir."
                raise InputError(message) from None
            yield

    def start(self, run: RunInfo, max_steps: int) -> None:
        """Begin an attempt. History past the checkpoint that it resumes from is set aside."""
        step = run.resumed_from.step if run.resumed_from else -1
        aside = self.path / "set_aside" / f"attempt_{run.attempt - 1}"
        for file in (self.metrics_file, self.rewards_file, self.validation_file):
            _cut_after(file, step, aside)
        for file in (
            *self.sets_folder.glob("*/answers.jsonl"),
            *self.path.glob("rechecks/*.jsonl"),
        ):
            _cut_after(file, step, aside / file.parent.relative_to(self.path))
        _cut_after(self.events_file, math.inf, aside)
        complete = {checkpoint.path for checkpoint in self.checkpoints()}
        for folder in set(self.checkpoints_folder.glob("global_step_*")) - complete:
            shutil.rmtree(folder)
        earlier = self.summary() if self.summary_file.exists() else Summary(status="running")
        sets = {name: _up_to(step, history) for name, history in earlier.sets.items()}
        self.summarise(
            Summary(
                status="running",
                steps=max(step, 0),
                max_steps=max_steps,
                validation=_up_to(step, earlier.validation),
                sets={name: history for name, history in sets.items() if history},
            )
        )
        with replacing(self.run_file) as file_:
            fields = {"format_version": RUN_FORMAT, **run.model_dump(mode="json")}
            file_.write(json.dumps(fields, indent=2) + "\n")
        self._announce(Event(kind="start", run=run))

    def add_step(
        self, step: int, metrics: Mapping[str, float], samples: Iterable[SampleRecord]
    ) -> None:
        """Record a finished step. A metric that is not finite is left out."""
        _append(self.rewards_file, samples)
        finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
        _append(self.metrics_file, [StepMetrics(step=step, time=time.time(), metrics=finite)])
        self._update(steps=step)

    def add_validation(
        self,
        step: int,
        samples: Sequence[SampleRecord],
        split: str = HELD_OUT,
        figures: Validation | None = None,
    ) -> Validation:
        """Record the answers to the held-out tasks, or to a named set, after a step."""
        _append(self.samples_file(split), samples)
        entry, summary = figures or Validation.of(step, samples), self._stored_summary()
        history = (*summary.history(split), entry)
        if split == HELD_OUT:
            self._update(validation=history)
        else:
            self._update(sets=summary.sets | {split: history})
        return entry

    def add_rechecks(self, name: str, findings: Iterable[Recheck]) -> None:
        """Record more of what a stricter judge has found."""
        _append(recheck_file(self.path, name), findings)

    def stop_early(self, why: str) -> None:
        """Note that the run is about to end before its last step."""
        self._update(stopped_early=why)

    def add_checkpoint(self, step: int, keep: int) -> None:
        """Declare a step's checkpoint complete. Delete all but the last `keep`, and the best."""
        checkpoint = Checkpoint(
            step=step,
            path=self.checkpoints_folder / f"global_step_{step}",
            attempt=self.info().attempt,
            saved=datetime.now(UTC),
        )
        try:
            make_loadable(checkpoint.path / "actor" / "huggingface")
        except (InputError, OSError) as error:
            log.warning("Cannot set the dtype of the model in %s: %s", checkpoint.path, error)
        self._announce(Event(kind="checkpoint_saved", checkpoint=checkpoint))
        best = self.best_checkpoint() if self._validation_options().get("keep_best") else None
        for old in self.checkpoints()[:-keep]:
            if old == best:
                continue
            # Written first: a folder that is half deleted must not count as complete.
            event = Event(kind="checkpoint_deleted", checkpoint=old)
            _append(self.events_file, [event])
            shutil.rmtree(old.path, ignore_errors=True)
            self._call_hooks(event)

    def finish(
        self, status: RunStatus, error: str | None = None, model: Path | None = None
    ) -> None:
        """End the attempt."""
        steps = self._update(status=status, error=error, model=model).steps
        end = RunEnd(status=status, steps=steps, ended=datetime.now(UTC), error=error)
        self._announce(Event(kind="finish", end=end))

    def summarise(self, summary: Summary) -> None:
        """Replace `summary.json`."""
        with replacing(self.summary_file) as file:
            file.write(summary.model_dump_json(indent=2) + "\n")

    def _refuse_foreign_files(self) -> None:
        """A run replaces its files, and deletes the checkpoints that its events do not list."""
        found: list[Path] = []
        if not self.events_file.exists():
            found += self.checkpoints_folder.glob("global_step_*")
        if not (self.exists() or self.lock_file.exists()):
            names = ("data/train.jsonl", "data/test.jsonl", "data/pairs.jsonl", "warm_start")
            found += [
                self.path / name for name in (*names, "verl.yaml", "validation_sets", "rechecks")
            ]
            found += [self.summary_file, self.metrics_file, self.rewards_file]
            found += [self.validation_file, self.events_file]
        if foreign := [path for path in found if path.exists()]:
            raise InputError(
                f"A run in {self.path} would replace {foreign[0].relative_to(self.path)}, of which "
                "it has no record. Choose another --run-dir."
            )

    def _stored_summary(self) -> Summary:
        return self._document(self.summary_file, Summary)

    def _update(self, **changes: object) -> Summary:
        summary = self._stored_summary().model_copy(update=changes)
        self.summarise(summary)
        return summary

    def _announce(self, event: Event) -> None:
        _append(self.events_file, [event])
        self._call_hooks(event)

    def _call_hooks(self, event: Event) -> None:
        run = self.info()
        for name in registry.names("run_hooks"):
            try:
                self.deliver(event, run, registry.load_class("run_hooks", name, RunHook)())
            except (Exception, SystemExit) as error:
                log.warning("The run hook %s failed at %s: %s", name, event.kind, error)


def _up_to(step: int, history: Sequence[Validation]) -> tuple[Validation, ...]:
    return tuple(entry for entry in history if entry.step <= step)


def _append(file: Path, records: Iterable[BaseModel]) -> None:
    append_lines(file, (record.model_dump_json() for record in records), durable=True)


def _cut_after(file: Path, step: float, aside: Path) -> None:
    """Move the lines of later steps, and a line that was cut short, to the folder `aside`."""
    if not file.exists():
        return
    with file.open("r+b") as lines:
        kept = 0
        for line in lines:
            try:
                if not line.endswith(b"\n") or json.loads(line).get("step", -1) > step:
                    break
            except ValueError:
                break
            kept += len(line)
        else:
            return
        lines.seek(kept)
        with staging(aside / file.name) as staged, staged.open("wb") as copy:
            shutil.copyfileobj(lines, copy)
        lines.truncate(kept)
