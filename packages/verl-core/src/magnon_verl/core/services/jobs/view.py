"""A job as clients see it: its row, and what its run directory says."""

import json
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, JsonValue

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.runs.records import Validation
from magnon_verl.core.services.jobs.folder import JobFolder
from magnon_verl.core.services.jobs.store import Job, JobStatus


class Progress(BaseModel):
    """Steps that are done, and that were asked for."""

    step: int = 0
    max_steps: int


class Outputs(BaseModel):
    """Paths on the service's storage. `model` is set once the job has succeeded."""

    run_dir: Path
    model: Path | None = None
    checkpoints: list[Path] = []


class JobSummary(BaseModel):
    """Where a job stands. `error` is the cause of a failure."""

    job_id: str
    status: JobStatus
    cancelling: bool
    job_type: str
    recipe: str
    created: datetime
    started: datetime | None
    finished: datetime | None
    progress: Progress
    error: str | None


class JobView(JobSummary):
    """All about a job. `metrics` are those of its latest step."""

    request: dict[str, JsonValue]
    resolved_recipe: dict[str, JsonValue]
    metrics: dict[str, float] = {}
    validation: tuple[Validation, ...] = ()
    outputs: Outputs


def summarise(job: Job, state_folder: Path) -> JobSummary:
    """Cheap enough for a list."""
    recipe = json.loads(job.recipe)
    progress = Progress(max_steps=recipe["training"]["max_steps"])
    with suppress(InputError):  # until the run has started
        progress.step = JobFolder.of(job, state_folder).run.summary().steps
    return JobSummary(
        job_id=job.id,
        status=job.status,
        cancelling=job.cancelling,
        job_type=recipe["algorithm"],
        recipe=json.loads(job.request)["recipe"],
        created=datetime.fromtimestamp(job.created, UTC),
        started=datetime.fromtimestamp(job.started, UTC) if job.started else None,
        finished=datetime.fromtimestamp(job.finished, UTC) if job.finished else None,
        progress=progress,
        error=job.error,
    )


def describe(job: Job, state_folder: Path) -> JobView:
    """It reads the run's history."""
    run = JobFolder.of(job, state_folder).run
    view = JobView(
        **dict(summarise(job, state_folder)),
        request=json.loads(job.request),
        resolved_recipe=json.loads(job.recipe),
        outputs=Outputs(run_dir=run.path),
    )
    with suppress(InputError):
        summary = run.summary()
        view.validation = summary.validation
        view.outputs.model = summary.model
        view.outputs.checkpoints = [checkpoint.path for checkpoint in run.checkpoints()]
        for latest in deque(run.metrics(), maxlen=1):
            view.metrics = latest.metrics
    return view
