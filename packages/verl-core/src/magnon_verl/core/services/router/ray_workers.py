"""Workers that are Ray actors, spread over a cluster's nodes."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import ray
import tenacity
from ray.util.client import ray as ray_client
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from magnon_verl.core.machinery.retries import failure_of
from magnon_verl.core.machinery.supervisor import Worker
from magnon_verl.core.protocol.errors import InfrastructureError, InputError, MagnonError
from magnon_verl.core.protocol.reward import Budget
from magnon_verl.core.services.router.catalogue import installed
from magnon_verl.core.trainer.launch.cluster import join_cluster

log = logging.getLogger(__name__)

T = TypeVar("T")
Versions = dict[str, dict[str, str]]

_POLL_S = 0.25
_PLACEMENTS = 5
_LOSSES = (ray.exceptions.RayError, ConnectionError, TimeoutError)
_START_S = 300
# Ray takes about this long to notice that a node is gone.
_SHUNNED_S = 30


class Cluster:
    """A connection to Ray, and the count of our workers on each of its nodes."""

    def __init__(self, address: str, versions: Versions) -> None:
        if address.startswith(("http://", "https://")):
            raise InputError(
                f"RAY_ADDRESS is {address}, a Ray Jobs address. The router needs ray://HOST:10001, "
                "or HOST:6379 when it runs on one of the cluster's nodes."
            )
        join_cluster(address, logging.WARNING)
        self.versions = versions
        self._is_client = address.startswith("ray://")
        self._placed: Counter[str] = Counter()
        self._lost: dict[str, float] = {}
        self._lock = threading.Lock()

    def fault(self) -> str | None:
        """Why no worker can be reached. Only Ray Client outlives its head to say so."""
        if self._is_client and not ray_client.is_connected():
            return "The connection to Ray's head is lost. Restart the router."
        return None

    def cores(self) -> int:
        """The CPUs of the nodes that are up."""
        return max(1, int(sum(_nodes().values())))

    def start_worker(self) -> "RayWorker":
        """For `Pool`."""
        return RayWorker(self)

    def claim(self) -> str:
        """The node with the fewest workers for its CPUs, unless one was lost there just now."""
        nodes = _nodes()
        if not nodes:
            raise InfrastructureError("The Ray cluster has no node with a CPU.")
        with self._lock:
            now = time.monotonic()
            node = min(
                nodes, key=lambda n: (self._lost.get(n, 0) > now, self._placed[n] / nodes[n])
            )
            self._placed[node] += 1
        return node

    def release(self, node: str, lost: bool) -> None:
        """A worker on this node is gone."""
        with self._lock:
            self._placed[node] -= 1
            if lost:
                self._lost[node] = time.monotonic() + _SHUNNED_S

    def close(self) -> None:
        """Disconnect, which ends any actor that is left."""
        ray.shutdown()


class RayWorker:
    """A warm worker on some node. If that node or actor is lost, the call is made on another."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._actor: Any = None
        self._node = ""
        self.closed = False

    def call(
        self,
        function: Callable[[Any], T],
        argument: object,
        budget: Budget,
        abandoned: Callable[[], bool],
    ) -> T:
        """As `supervisor.Worker.call`."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_LOSSES),
            stop=tenacity.stop_after_attempt(_PLACEMENTS),
            after=self._note_loss,
            retry_error_callback=_give_up,
        )
        try:
            result: T | MagnonError = retrying(self._call, function, argument, budget, abandoned)
            if isinstance(result, MagnonError):
                raise result
            return result
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """End the actor. Its worker's keeper then cleans up on that node."""
        self.closed = True
        self._remove(lost=False)

    def _call(
        self,
        function: Callable[[Any], Any],
        argument: object,
        budget: Budget,
        abandoned: Callable[[], bool],
    ) -> Any:
        if fault := self._cluster.fault():
            raise InfrastructureError(fault)
        actor = self._actor or self._place(abandoned)
        return _await(actor.call.remote(function, argument, budget), abandoned)

    def _note_loss(self, state: tenacity.RetryCallState) -> None:
        log.warning("A worker on Ray was lost, and is replaced: %s", _cause(state))
        self._remove(lost=True)

    def _place(self, abandoned: Callable[[], bool]) -> Any:
        self._node = self._cluster.claim()
        # No CPU is reserved: an idle reward's workers must not keep a training job from starting.
        # Ray puts such an actor on a random node unless its affinity is hard.
        self._actor = _Actor.options(
            num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(self._node, soft=False)
        ).remote()
        theirs = _await(self._actor.versions.remote(), abandoned, _START_S)
        ours = self._cluster.versions
        if differing := [name for name in ours if theirs.get(name) != ours[name]]:
            self._remove(lost=True)
            raise InfrastructureError(
                f"A Ray node has other versions of {', '.join(differing)} than the router. "
                "Install the same packages on every node.",
                "version_mismatch",
            )
        return self._actor

    def _remove(self, lost: bool) -> None:
        if self._actor is not None:
            with suppress(Exception):
                if not self._cluster.fault():
                    ray.kill(self._actor)
            self._cluster.release(self._node, lost)
            self._actor = None


class RewardWorker:
    """The actor. The work is done, and held to its budget, in a process under it."""

    def __init__(self) -> None:
        self._worker = Worker()

    def versions(self) -> Versions:
        return installed().versions()

    def call(self, function: Callable[[Any], T], argument: object, budget: Budget) -> object:
        try:
            return self._worker.call(function, argument, budget)
        except MagnonError as error:
            return error


_Actor: Any = ray.remote(RewardWorker)


def _cause(state: tenacity.RetryCallState) -> str:
    return str(failure_of(state)).strip().partition("\n")[0]


def _give_up(state: tenacity.RetryCallState) -> None:
    raise InfrastructureError(f"Ray lost {_PLACEMENTS} workers in a row: {_cause(state)}")


def _nodes() -> dict[str, float]:
    alive = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    return {node["NodeID"]: node["Resources"]["CPU"] for node in alive}


def _await(pending: Any, abandoned: Callable[[], bool], limit_s: float = float("inf")) -> Any:
    deadline = time.monotonic() + limit_s
    while True:
        with suppress(ray.exceptions.GetTimeoutError):
            return ray.get(pending, timeout=_POLL_S)
        if abandoned():
            raise InfrastructureError("The worker pool was closed.", "cancelled")
        if time.monotonic() > deadline:
            raise TimeoutError(f"It did not start within {limit_s:g} s.")
