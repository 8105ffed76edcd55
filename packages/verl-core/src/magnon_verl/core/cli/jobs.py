"""`magnon-verl jobs`: the job service's client."""

import json
import sys
import time
import uuid
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import httpx
import tenacity
import typer

from magnon_verl.core.cli.train import AcceptNewVersions
from magnon_verl.core.machinery.options import parse_assignments
from magnon_verl.core.machinery.readers import read_text
from magnon_verl.core.machinery.readers.documents import DocumentError, load_document
from magnon_verl.core.machinery.retries import Transient, failure_of
from magnon_verl.core.machinery.writing import replacing
from magnon_verl.core.protocol.errors import InfrastructureError, InputError
from magnon_verl.core.scoring.router_client import refusal, service_client

app = typer.Typer(no_args_is_help=True, help="Submit and follow jobs on a job service.")

Url = Annotated[str, typer.Option(envvar="MAGNON_VERL_JOB_SERVICE", help="The job service.")]
JobId = Annotated[str, typer.Argument(metavar="JOB_ID", help="As `submit` or `list` prints it.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for its end; exit 1 unless it is good.")]

_LOCAL = "http://127.0.0.1:8560"
_ACTIVE = ("queued", "running")
_PATIENCE_S = 3
_RESTART_PATIENCE_S = 300
"""Jobs outlive their service, so whoever follows one waits out its restart."""


@app.command()
def submit(
    recipe: Annotated[str, typer.Argument(help="A recipe's name, or a request as JSON or YAML.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Recipe keys to change.")
    ] = None,
    key: Annotated[str | None, typer.Option(help="A repeat with this key adds no job.")] = None,
    wait: Wait = False,
    url: Url = _LOCAL,
) -> None:
    """Queue a job, and print it as JSON."""
    in_file = recipe == "-" or "/" in recipe or recipe.endswith((".json", ".yaml", ".yml"))
    body = _request_in(recipe) if in_file or Path(recipe).is_file() else {"recipe": recipe}
    for dotted, value in parse_assignments(overrides or ()).items():
        _put(body, dotted, value)
    # Always with a key, so that a retry cannot start the job twice.
    headers = {"Idempotency-Key": quote(key or uuid.uuid4().hex)}
    _conclude(url, _call(url, "POST", "", content=json.dumps(body), headers=headers).json(), wait)


@app.command("list")
def list_jobs(
    status: Annotated[str | None, typer.Option(help="Only jobs with this status.")] = None,
    limit: Annotated[int, typer.Option(help="The most jobs to print.")] = 100,
    url: Url = _LOCAL,
) -> None:
    """Print a JSON line for each job, newest first."""
    query = {"limit": limit} | ({"status": status} if status else {})
    for job in _call(url, "GET", "", params=query).json()["jobs"]:
        print(json.dumps(job))


@app.command()
def status(job_id: JobId, wait: Wait = False, url: Url = _LOCAL) -> None:
    """Print a job's status, progress, latest metrics and outputs as JSON."""
    _conclude(url, _job(url, job_id), wait)


@app.command()
def logs(
    job_id: JobId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Until the job ends.")] = False,
    url: Url = _LOCAL,
) -> None:
    """Print a job's log."""
    offset, patience_s = "0", _PATIENCE_S
    while True:
        more_to_come = follow and _job(url, job_id, patience_s)["status"] in _ACTIVE
        patience_s = _RESTART_PATIENCE_S if follow else _PATIENCE_S
        page = _call(url, "GET", _path(job_id, "/logs"), patience_s, params={"offset": offset})
        offset = page.headers["X-Next-Offset"]
        sys.stdout.buffer.write(page.content)
        sys.stdout.flush()
        if not page.content:
            if not more_to_come:
                return
            time.sleep(1)


@app.command()
def cancel(job_id: JobId, url: Url = _LOCAL) -> None:
    """Stop a job, and wait until its processes are gone."""
    job = _call(url, "POST", _path(job_id, "/cancel")).json()
    print(json.dumps(_ended(url, job)))


@app.command()
def resume(
    job_id: JobId,
    wait: Wait = False,
    url: Url = _LOCAL,
    accept_new_versions: AcceptNewVersions = False,
) -> None:
    """Queue a failed or cancelled job again, from its last checkpoint."""
    query = {"accept_new_versions": True} if accept_new_versions else {}
    _conclude(url, _call(url, "POST", _path(job_id, "/resume"), params=query).json(), wait)


@app.command()
def report(
    job_id: JobId,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path(
        "report.html"
    ),
    url: Url = _LOCAL,
) -> None:
    """Save the HTML report of a job's run."""
    page = _call(url, "GET", _path(job_id, "/report")).text
    with replacing(output) as file:
        file.write(page)
    print(output)


def _request_in(path: str) -> dict[str, Any]:
    try:
        body = load_document(read_text(Path(path)))
    except DocumentError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(body, dict):
        raise InputError(f"{path}: a job request is a mapping, with at least `recipe`.")
    return body


def _put(body: dict[str, Any], dotted: str, value: object) -> None:
    # The keys of `reward_config` hold dots of their own.
    *sections, last = dotted.lstrip("+").split(".", 1 if dotted.startswith("reward_config") else -1)
    for section in sections:
        if not isinstance(body.get(section), dict):
            body[section] = {}
        body = body[section]
    body[last] = value


def _path(job_id: str, action: str = "") -> str:
    if not job_id.isalnum():
        raise InputError(f"{job_id!r} is not a job id.")
    return f"/{job_id}{action}"


def _job(url: str, job_id: str, patience_s: float = _PATIENCE_S) -> Any:
    return _call(url, "GET", _path(job_id), patience_s).json()


def _ended(url: str, job: Any) -> Any:
    shown = None
    while job["status"] in _ACTIVE:
        line = "{job_id}: {status}, step {step} of {max_steps}".format(**job, **job["progress"])
        if line != shown:
            print(shown := line, file=sys.stderr)
        time.sleep(1)
        job = _job(url, job["job_id"], _RESTART_PATIENCE_S)
    return job


def _conclude(url: str, job: Any, wait: bool) -> None:
    job = _ended(url, job) if wait else job
    print(json.dumps(job))
    if wait and job["status"] in ("failed", "cancelled"):
        raise InfrastructureError(f"The job ended as {job['status']}. {job['error'] or ''}".strip())


def _call(
    url: str, method: str, path: str, patience_s: float = _PATIENCE_S, **arguments: Any
) -> httpx.Response:
    def request() -> httpx.Response:
        try:
            response = client.request(method, f"api/v1/jobs{path}", **arguments)
        except httpx.TransportError as error:
            raise Transient(str(error) or type(error).__name__) from None
        if response.status_code in (502, 503, 504):  # from a proxy in front of it
            raise Transient(f"status {response.status_code}")
        return response

    def outage(state: tenacity.RetryCallState) -> str:
        return f"The job service at {url} is not answering: {failure_of(state)}."

    def tell(state: tenacity.RetryCallState) -> None:
        if patience_s > _PATIENCE_S and state.attempt_number == 1:
            print(f"{outage(state)} Waiting for it.", file=sys.stderr)

    def give_up(state: tenacity.RetryCallState) -> None:
        raise InfrastructureError(outage(state))

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Transient),
        stop=tenacity.stop_after_delay(patience_s),
        wait=tenacity.wait_fixed(1),
        before_sleep=tell,
        retry_error_callback=give_up,
    )
    with service_client(url, httpx.Timeout(120, connect=10)) as client:
        response = retrying(request)
    if response.is_success:
        return response
    kind = InputError if response.is_client_error else InfrastructureError
    raise kind(refusal("The job service", response))
