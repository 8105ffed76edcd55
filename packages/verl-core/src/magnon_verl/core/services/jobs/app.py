"""The job service's routes."""

from functools import partial
from typing import Annotated, Any, get_args

import prometheus_client as prometheus
from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Query, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from pydantic import BaseModel

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.report import render_report
from magnon_verl.core.services.guard import Access
from magnon_verl.core.services.jobs.folder import JobFolder
from magnon_verl.core.services.jobs.request import JobRequest, Offer, Refused
from magnon_verl.core.services.jobs.store import Job, JobStatus, JobStore, KeyReused
from magnon_verl.core.services.jobs.view import JobSummary, JobView, describe, summarise
from magnon_verl.core.services.web import BEARER, REFUSALS, bad_field, base_app

MAX_BODY_BYTES = 2**16
_LOG_PAGE_BYTES = 2**20

_RESPONSES: dict[int | str, dict[str, Any]] = {
    **REFUSALS,
    404: {"description": "There is no such job."},
    409: {"description": "The job's state, or an earlier request, does not allow it."},
}
# The report quotes model output, so it gets an origin of its own and cannot call this service.
_REPORT_HEADERS = {"Content-Security-Policy": "sandbox allow-scripts"}

Offset = Annotated[int, Query(ge=0, le=2**53)]


class JobList(BaseModel):
    """Newest first."""

    jobs: list[JobSummary]


def jobs_app(store: JobStore, offer: Offer, *, access: Access) -> FastAPI:
    """The job service. It only keeps the store; a `Scheduler` runs what is in it."""
    metrics = prometheus.CollectorRegistry()
    app = base_app("The job service", access, MAX_BODY_BYTES, metrics)
    jobs = prometheus.Gauge("magnon_verl_jobs", "Jobs in the store.", ["status"], registry=metrics)
    for each in get_args(JobStatus):
        jobs.labels(each).set_function(partial(store.count, each))
    api = APIRouter(prefix="/api/v1/jobs", dependencies=[Depends(BEARER)], responses=_RESPONSES)

    def find(job_id: str) -> Job:
        if job := store.get(job_id):
            return job
        raise HTTPException(404, "There is no such job.")

    @api.post("", status_code=202)
    def submit(
        request: JobRequest,
        response: Response,
        idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
    ) -> JobView:
        """Queue a job. The same request with the same `Idempotency-Key` gives the same job."""
        said = request.to_json()
        try:
            job = store.earlier(idempotency_key, said) or store.add(
                idempotency_key, said, offer.resolve(request).model_dump_json()
            )
        except KeyReused as error:
            raise HTTPException(409, str(error)) from None
        except Refused as error:
            raise bad_field([error.field], str(error)) from None
        response.headers["Location"] = f"{api.prefix}/{job.id}"
        return describe(job, store.folder)

    @api.get("")
    def list_jobs(
        status: JobStatus | None = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        offset: Offset = 0,
    ) -> JobList:
        """The jobs, newest first."""
        found = store.newest(status, limit, offset)
        return JobList(jobs=[summarise(job, store.folder) for job in found])

    @api.get("/{job_id}")
    def show(job_id: str) -> JobView:
        """Status, progress, latest metrics, outputs, and the cause of a failure."""
        return describe(find(job_id), store.folder)

    @api.get("/{job_id}/logs", response_class=PlainTextResponse)
    def logs(job_id: str, offset: Offset = 0) -> Response:
        """Up to 1 MiB of the log, from a byte offset. `X-Next-Offset` says where to go on."""
        file, text = JobFolder.of(find(job_id), store.folder).log_file, b""
        if file.exists() and offset < file.stat().st_size:
            with file.open("rb") as log:
                log.seek(offset)
                text = log.read(_LOG_PAGE_BYTES)
        return PlainTextResponse(text, headers={"X-Next-Offset": str(offset + len(text))})

    @api.get("/{job_id}/report", response_class=HTMLResponse)
    def report(job_id: str) -> Response:
        """The page that `magnon-verl report` writes, for the run so far."""
        run = JobFolder.of(find(job_id), store.folder).run
        if not run.exists():
            raise HTTPException(409, "The job has not trained, so there is nothing to report.")
        try:
            return HTMLResponse(render_report(run), headers=_REPORT_HEADERS)
        except InputError as error:
            raise HTTPException(409, str(error)) from None

    @api.post("/{job_id}/cancel", status_code=202)
    def cancel(job_id: str) -> JobView:
        """Stop a job. A running one becomes `cancelled` once all its processes are gone."""
        job = store.cancel(job_id) or find(job_id)
        if not job.cancelling and job.status != "cancelled":
            raise HTTPException(409, f"The job has already ended, as {job.status}.")
        return describe(job, store.folder)

    @api.post("/{job_id}/resume", status_code=202)
    def resume(job_id: str, accept_new_versions: bool = False) -> JobView:
        """Queue a failed or cancelled job again, to go on from its last checkpoint."""
        try:
            if (found := find(job_id)).status in ("failed", "cancelled"):
                offer.resolve(JobRequest.model_validate_json(found.request))
                if accept_new_versions:
                    JobFolder.of(found, store.folder).next_attempt().accept_new_versions()
        except Refused as error:
            raise HTTPException(409, f"{error.field} is no longer accepted. {error}") from None
        if job := store.resume(job_id):
            return describe(job, store.folder)
        status = find(job_id).status
        raise HTTPException(409, f"Only a failed or cancelled job resumes; this one is {status}.")

    app.include_router(api)
    return app
