"""A job's folder, through which the service and the job's processes talk."""

import fcntl
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel

from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.services.jobs.store import Job, JobStatus


class Result(BaseModel):
    """How an attempt ended."""

    status: JobStatus
    error: str | None = None


class JobFolder:
    """The files of one attempt at a job. Attempts share the log and the run directory."""

    def __init__(self, path: Path, attempt: int) -> None:
        self.path = path
        self.attempt = attempt
        self.run = RunDirectory(path / "run")
        self.recipe_file = path / "recipe.json"
        self.log_file = path / "job.log"
        self.cancel_file = path / f"cancel-{attempt}"
        self._new_versions_file = path / f"accept-new-versions-{attempt}"
        self._result_file = path / f"result-{attempt}.json"

    @classmethod
    def of(cls, job: Job, state_folder: Path) -> "JobFolder":
        """Where a job is kept."""
        return cls(state_folder / "jobs" / job.id, job.attempt)

    def next_attempt(self) -> "JobFolder":
        """The files that a resume will use."""
        return JobFolder(self.path, self.attempt + 1)

    def accept_new_versions(self) -> None:
        """Let this attempt go on though a reward was upgraded since the last."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._new_versions_file.touch()

    def accepts_new_versions(self) -> bool:
        """Whether whoever asked for this attempt said so."""
        return self._new_versions_file.exists()

    def claim(self) -> BinaryIO | None:
        """A lock to hand to the job's process, or None while such a process lives."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = (self.path / "process.lock").open("ab")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            return None
        return lock

    def result(self) -> Result | None:
        """None until the attempt has ended by itself."""
        try:
            return Result.model_validate_json(self._result_file.read_bytes())
        except FileNotFoundError:
            return None

    def record(self, result: Result) -> None:
        """End the attempt."""
        with replacing(self._result_file) as file:
            file.write(result.model_dump_json())
