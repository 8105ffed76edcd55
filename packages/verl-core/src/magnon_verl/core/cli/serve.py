"""`magnon-verl serve`."""

import os
import sys
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from magnon_verl.core.cli.main import main, use_utf8
from magnon_verl.core.cli.scoring_options import NoCache, Set, Timeout, Workers, reward_settings
from magnon_verl.core.machinery.extras import require_extra
from magnon_verl.core.machinery.pool import Pool
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.scoring.connect import ROUTER_VARIABLE
from magnon_verl.core.scoring.scorer import Scorer

app = typer.Typer(no_args_is_help=True, help="Run the reward router or the job service.")

Host = Annotated[str, typer.Option(help="Any but loopback needs MAGNON_VERL_TOKEN or --no-auth.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
NoAuth = Annotated[bool, typer.Option("--no-auth", help="Serve anyone who can reach the port.")]


@app.command()
def router(
    host: Host = "127.0.0.1",
    port: Port = 8561,
    no_auth: NoAuth = False,
    workers: Workers = None,
    max_queue: Annotated[
        int, typer.Option(min=1, help="Unscored samples for each reward, before 429.")
    ] = 4096,
    timeout: Timeout = None,
    no_cache: NoCache = False,
    settings: Set = None,
) -> None:
    """Score samples over HTTP. With RAY_ADDRESS set, the workers are actors on that cluster."""
    require_extra("serve", "The reward router")
    from magnon_verl.core.services import listen
    from magnon_verl.core.services.router.app import router_app
    from magnon_verl.core.services.router.catalogue import installed

    access, chosen = listen.access_for(host, no_auth), reward_settings(settings)
    with ExitStack() as stack:
        listener = stack.enter_context(listen.open_port(host, port))
        catalogue, pool, outage = installed(), Pool(workers), None
        for fault in catalogue.broken.values():
            print(f"warning: {fault}", file=sys.stderr)
        if (address := os.environ.get("RAY_ADDRESS")) and address != "local":
            if not find_spec("ray"):
                raise InputError("RAY_ADDRESS needs Ray. Run: pip install 'ray[client]'")
            from magnon_verl.core.services.router.ray_workers import Cluster

            cluster = stack.enter_context(closing(Cluster(address, catalogue.versions())))
            pool = Pool(workers or cluster.cores(), cluster.start_worker)
            outage = cluster.fault
        scorer = Scorer(pool=pool, timeout_s=timeout, settings=chosen, cache=not no_cache)
        stack.enter_context(scorer)
        routes = router_app(
            scorer, catalogue, access=access, settings=chosen, queue_limit=max_queue, fault=outage
        )
        listen.serve(routes, listener)


@app.command()
def jobs(
    host: Host = "127.0.0.1",
    port: Port = 8560,
    no_auth: NoAuth = False,
    state_dir: Annotated[
        Path, typer.Option(help="Holds the job store and the runs. A cluster must share it.")
    ] = Path("~/.local/state/magnon-verl/jobs"),
    max_jobs: Annotated[int, typer.Option(min=1, help="Jobs that run at once.")] = 1,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FOLDER", help="A model that jobs may name.")
    ] = None,
    dataset: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PATH", help="A data set that jobs may name.")
    ] = None,
    recipe: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FILE", help="A recipe that jobs may name.")
    ] = None,
    folder: Annotated[
        list[Path] | None,
        typer.Option(exists=True, file_okay=False, help="Jobs may name models and data in it."),
    ] = None,
    allow_router: Annotated[
        list[str] | None, typer.Option(metavar="URL", help=f"Allowed besides {ROUTER_VARIABLE}.")
    ] = None,
    allow_ray: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="Allowed besides RAY_ADDRESS.")
    ] = None,
) -> None:
    """Take training jobs over HTTP. Running jobs go on when the service stops."""
    require_extra("serve", "The job service")
    require_extra("train", "The job service")
    from magnon_verl.core.services import listen
    from magnon_verl.core.services.jobs.app import jobs_app
    from magnon_verl.core.services.jobs.request import Offer
    from magnon_verl.core.services.jobs.scheduler import Scheduler
    from magnon_verl.core.services.jobs.store import JobStore
    from magnon_verl.core.trainer.launch.command import mock_mode

    mock_mode()  # a bad value is reported now, not by every job
    default_router = os.environ.get(ROUTER_VARIABLE) or None
    default_ray_address = os.environ.get("RAY_ADDRESS") or None
    offer = Offer(
        models=_named_paths("--model", model),
        datasets=_named_paths("--dataset", dataset),
        recipes=_named_paths("--recipe", recipe),
        folders=tuple(path.resolve() for path in folder or ()),
        routers=tuple(filter(None, [default_router, *(allow_router or ())])),
        ray_addresses=tuple(filter(None, [default_ray_address, *(allow_ray or ())])),
        default_router=default_router,
        default_ray_address=default_ray_address,
    )
    access = listen.access_for(host, no_auth)
    with (
        listen.open_port(host, port) as listener,
        closing(JobStore(state_dir)) as store,
        Scheduler(store, max_jobs),
    ):
        listen.serve(jobs_app(store, offer, access=access), listener)


def _named_paths(option: str, assignments: list[str] | None) -> dict[str, Path]:
    named = {}
    for assignment in assignments or ():
        name, _, path = assignment.partition("=")
        if not (name and path):
            raise InputError(f"{option} takes NAME=PATH, not {assignment!r}.")
        named[name] = Path(path).expanduser().resolve()
        if not named[name].exists():
            raise InputError(f"{option} {name}: {path} does not exist.")
    return named


def router_script() -> None:
    """`verl-reward-router`."""
    use_utf8()
    main(["serve", "router", *sys.argv[1:]])


def jobs_script() -> None:
    """`veringen-verl-service`."""
    use_utf8()
    main(["serve", "jobs", *sys.argv[1:]])
