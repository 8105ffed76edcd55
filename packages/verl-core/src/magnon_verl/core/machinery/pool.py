"""A pool of warm workers, with a queue for each kind of work."""

import os
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

from magnon_verl.core.machinery.supervisor import PATIENCE_S, Bloated, Worker, WorkerDied
from magnon_verl.core.protocol.errors import BudgetExceeded, InfrastructureError
from magnon_verl.core.protocol.reward import Budget

T = TypeVar("T")

PREPARED_TASKS = 128
"""How many tasks a worker keeps prepared."""
_LOOKAHEAD = 32
_BATCH_CALLS = 48
_BATCH_S = 0.75 * PATIENCE_S


class WarmWorker(Protocol):
    """What the pool needs of a worker; see `supervisor.Worker`."""

    closed: bool

    def call(
        self,
        function: Callable[[Any], T],
        argument: object,
        budget: Budget,
        abandoned: Callable[[], bool],
    ) -> T: ...
    def close(self) -> None: ...


@dataclass(eq=False, slots=True)
class _Job:
    function: Callable[[Any], Any]
    argument: object
    budget: Budget
    affinity: str
    future: Future[Any] = field(default_factory=Future)
    passed_over: int = 0
    failures: int = 0
    claimed: bool = False

    def claim(self) -> bool:
        """Put it past cancelling. False if it has been cancelled."""
        self.claimed = self.claimed or self.future.set_running_or_notify_cancel()
        return self.claimed


@dataclass(eq=False)
class _Lane:
    ready: threading.Condition
    queue: deque[_Job] = field(default_factory=deque)
    threads: list[threading.Thread] = field(default_factory=list)
    prepared: Counter[str] = field(default_factory=Counter)
    """For each affinity, how many of the lane's workers have it."""
    running: int = 0
    """Workers that have a batch."""
    unfinished: int = 0
    call_s: float = _BATCH_S
    """How long a call has taken of late."""


@dataclass(eq=False)
class _Seat:
    """One thread's worker, and the affinities that it has seen, oldest first."""

    worker: WarmWorker | None = None
    warm: OrderedDict[str, None] = field(default_factory=OrderedDict)


def usable_cores() -> int:
    """The cores that this process may use, within its container's quota."""
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cores, round(int(quota) / int(period))))
    except (OSError, ValueError):
        return cores


class Pool:
    """Runs up to `workers` calls at a time, and always at least one from each lane.

    So a slow lane never starves a fast one. Each lane has processes of its own, started on demand,
    which keeps one reward's memory out of another's budget. When quick calls queue up, a worker
    gets them in batches, because waking this process costs more than all else that it does.
    """

    def __init__(
        self, workers: int | None = None, start_worker: Callable[[], WarmWorker] = Worker
    ) -> None:
        self.workers = workers or usable_cores()
        self._start_worker = start_worker
        self._lanes: dict[str, _Lane] = {}
        self._seats: list[_Seat] = []
        self._lock = threading.Lock()
        self._running = 0
        self._closed = False

    def submit(
        self,
        function: Callable[[Any], T],
        argument: object,
        *,
        lane: str,
        budget: Budget,
        affinity: str = "",
    ) -> Future[T]:
        """Queue a call. Calls with one `affinity` prefer a worker that has already seen it.

        A call that ends in `WorkerDied`, `InfrastructureError` or the wall limit is tried once
        more on a new worker, and twice more if its worker was killed from outside.
        `BudgetExceeded` is otherwise final. Cancelling the future drops a call that is queued.
        """
        job = _Job(function, argument, budget, affinity)
        with self._lock:
            if self._closed:
                raise InfrastructureError("The worker pool is closed.", "cancelled")
            if lane not in self._lanes:
                self._lanes[lane] = _Lane(threading.Condition(self._lock))
            chosen = self._lanes[lane]
            chosen.queue.append(job)
            chosen.unfinished += 1
            if len(chosen.threads) < min(self.workers, chosen.unfinished):
                thread = threading.Thread(target=self._serve, args=(chosen,), daemon=True)
                chosen.threads.append(thread)
                thread.start()
            if self._may_start(chosen):
                chosen.ready.notify()
        return job.future

    def backlog(self) -> dict[str, int]:
        """The calls that are queued or running, by lane."""
        with self._lock:
            return {name: lane.unfinished for name, lane in self._lanes.items()}

    def close(self) -> None:
        """Abandon unfinished calls, and wait until every worker is gone."""
        with self._lock:
            self._closed = True
            for lane in self._lanes.values():
                lane.ready.notify_all()
        for seat in self._seats:
            if isinstance(worker := seat.worker, Worker):
                worker.interrupt()
        for lane in self._lanes.values():
            for thread in lane.threads:
                thread.join()
            while lane.queue:
                job = lane.queue.popleft()
                if job.claim():
                    closed = InfrastructureError("The pool was closed.", "cancelled")
                    job.future.set_exception(closed)

    def _serve(self, lane: _Lane) -> None:
        seat = _Seat()
        self._seats.append(seat)
        while batch := self._take(lane, seat):
            try:
                self._run(lane, seat, batch)
            except Exception as failure:
                self._fail(lane, seat, batch, failure)
            with self._lock:
                lane.running -= 1
                self._running -= 1
                # This thread goes on with its own lane if it may, so only others need waking.
                self._wake(but=lane)
        if seat.worker:
            seat.worker.close()

    def _run(self, lane: _Lane, seat: _Seat, batch: deque[_Job]) -> None:
        """Jobs leave the batch as they finish, so an exception is that of the first one left."""
        started, finished = time.monotonic(), 0
        for results in self._results(lane, seat, batch):
            finished += len(results)
            with self._lock:
                lane.unfinished -= len(results)
            for result in results:
                batch.popleft().future.set_result(result)
        # One slow call makes batches small at once, and a few quick ones make them large again.
        call_s = min((time.monotonic() - started) / finished, _BATCH_S)
        lane.call_s += (call_s - lane.call_s) * max(finished / (finished + 2), 0.5)

    def _results(self, lane: _Lane, seat: _Seat, batch: deque[_Job]) -> Iterator[list[Any]]:
        if seat.worker is None or seat.worker.closed:
            seat.worker = self._start_worker()
        work = [(job.function, job.argument, job.budget) for job in batch]
        if isinstance(seat.worker, Worker):
            give_back = partial(self._give_back, lane, batch)
            return seat.worker.call_batch(work, self._is_closed, give_back)
        return iter([[seat.worker.call(*work[0], self._is_closed)]])

    def _fail(self, lane: _Lane, seat: _Seat, batch: deque[_Job], failure: Exception) -> None:
        job = batch[0]
        job.failures += 1
        final = self._closed or job.failures >= _attempts_after(failure)
        if final:
            batch.popleft()
        else:
            job.passed_over = _LOOKAHEAD
        self._give_back(lane, batch, len(batch))
        with self._lock:
            lane.unfinished -= final
            while seat.warm:
                _forget_oldest(lane, seat)
        if final:
            job.future.set_exception(failure)

    def _give_back(self, lane: _Lane, batch: deque[_Job], count: int) -> None:
        """Return a batch's last jobs to the head of the queue."""
        if count:
            with self._lock:
                lane.queue.extendleft(batch.pop() for _ in range(count))
                self._wake()

    def _is_closed(self) -> bool:
        return self._closed

    def _take(self, lane: _Lane, seat: _Seat) -> deque[_Job]:
        """The next batch, which is empty once the pool is closed."""
        batch: deque[_Job] = deque()
        with self._lock:
            while not batch:
                lane.ready.wait_for(lambda: self._closed or self._may_start(lane))
                if self._closed:
                    return batch
                size = self._batch_size(lane, seat)
                while lane.queue and len(batch) < size:
                    job = _choose(lane, seat)
                    if job.claim():
                        batch.append(job)
                        _remember(lane, seat, job.affinity)
                    else:
                        lane.unfinished -= 1
                lane.running += bool(batch)
                self._running += bool(batch)
                self._wake()
        return batch

    def _batch_size(self, lane: _Lane, seat: _Seat) -> int:
        """Batches shrink as the queue empties, so that the workers finish together."""
        if not isinstance(seat.worker, Worker) or seat.worker.closed:
            return 1
        share = len(lane.queue) // (self.workers + 1)
        return max(1, min(share, int(_BATCH_S / lane.call_s), _BATCH_CALLS))

    def _wake(self, but: _Lane | None = None) -> None:
        """Wake one thread of each lane that may start. It wakes the next, if there is more."""
        for lane in self._lanes.values():
            if lane is not but and self._may_start(lane):
                lane.ready.notify()

    def _may_start(self, lane: _Lane) -> bool:
        if not lane.queue or not lane.running:
            return bool(lane.queue)
        if self._running >= self.workers:
            return False
        return lane.running == min(other.running for other in self._lanes.values() if other.queue)


def _choose(lane: _Lane, seat: _Seat) -> _Job:
    """Take a job that this worker has prepared, else one that no worker has, else the oldest."""
    oldest = lane.queue[0]
    if oldest.affinity in seat.warm or oldest.passed_over >= _LOOKAHEAD:
        return lane.queue.popleft()
    waiting = list(islice(lane.queue, _LOOKAHEAD))
    job = next((job for job in waiting if job.affinity in seat.warm), None) or next(
        (job for job in waiting if job.affinity not in lane.prepared), oldest
    )
    oldest.passed_over += 1
    lane.queue.remove(job)
    return job


def _remember(lane: _Lane, seat: _Seat, affinity: str) -> None:
    if affinity not in seat.warm:
        lane.prepared[affinity] += 1
        seat.warm[affinity] = None
    seat.warm.move_to_end(affinity)
    if len(seat.warm) > PREPARED_TASKS:
        _forget_oldest(lane, seat)


def _forget_oldest(lane: _Lane, seat: _Seat) -> None:
    affinity, _ = seat.warm.popitem(last=False)
    lane.prepared[affinity] -= 1
    if not lane.prepared[affinity]:
        del lane.prepared[affinity]


def _attempts_after(failure: Exception) -> int:
    if isinstance(failure, BudgetExceeded):
        return 2 if failure.reason == "wall_limit" or isinstance(failure, Bloated) else 1
    if isinstance(failure, WorkerDied):
        return 3 if failure.reason == "killed" else 2
    return 2 if isinstance(failure, InfrastructureError) else 1
