"""Gets each call's verdict the cheapest way: from an identical call, the cache, or a worker."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from magnon_verl.core.machinery.pool import Pool
from magnon_verl.core.protocol.verdict import Verdict
from magnon_verl.core.scoring.cache import VerdictCache
from magnon_verl.core.scoring.calls import Call

_FEW_JOBS = 4

Merge = Callable[[dict[str, Verdict]], Verdict]


@dataclass(eq=False, slots=True)
class _Request:
    """One sample, which waits for a verdict under each of `names`."""

    names: tuple[str, ...]
    merge: Merge
    future: Future[Verdict] = field(default_factory=Future)
    verdicts: dict[str, Verdict] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class _Job:
    """A call in the pool, and the requests that wait for it, each with its name for the call."""

    call: Call
    future: Future[Any]
    waiting: dict[_Request, str] = field(default_factory=dict)


class Dispatcher:
    """Makes calls in `pool`. It is safe to share between threads."""

    def __init__(self, pool: Pool, cache: VerdictCache | None) -> None:
        self.pool = pool
        self.cache = cache
        self._jobs: dict[bytes, _Job] = {}
        self._lock = threading.Lock()

    def submit(self, calls: Mapping[str, Call | Verdict], merge: Merge) -> Future[Verdict]:
        """The calls' verdicts, merged. Cancelling it drops the queued calls that no other needs."""
        request = _Request(tuple(calls), merge)
        jobs = []
        for name, call in calls.items():
            found = call if isinstance(call, Verdict) else self._start(call, request, name)
            if isinstance(found, Verdict):
                self._deliver(request, name, found)
            else:
                jobs.append(found)
        if jobs:
            request.future.add_done_callback(partial(self._withdraw_if_cancelled, request, jobs))
        return request.future

    def close(self) -> None:
        """End the workers, and close the cache."""
        self.pool.close()
        if self.cache:
            self.cache.close()

    def _start(self, call: Call, request: _Request, name: str) -> _Job | Verdict:
        with self._lock:
            if call.key in self._jobs:
                job = self._jobs[call.key]
                job.waiting[request] = name
                return job
            if call.key and call.cacheable and self.cache and (known := self.cache.get(call.key)):
                return known
            future = self.pool.submit(
                call.function,
                call.argument,
                lane=call.lane,
                budget=call.budget,
                affinity=call.affinity,
            )
            job = _Job(call, future, {request: name})
            if call.key:
                self._jobs[call.key] = job
        future.add_done_callback(partial(self._finish, job))
        return job

    def _finish(self, job: _Job, future: Future[Any]) -> None:
        if future.cancelled():
            return
        call = job.call
        verdict, fit_to_cache = call.outcome(future)
        if call.key and call.cacheable and fit_to_cache and self.cache:
            self.cache.put(call.key, verdict, more_to_come=len(self._jobs) > _FEW_JOBS)
        with self._lock:
            self._forget(job)
            waiting, job.waiting = job.waiting, {}
        for request, name in waiting.items():
            self._deliver(request, name, verdict)

    def _deliver(self, request: _Request, name: str, verdict: Verdict) -> None:
        with self._lock:
            request.verdicts[name] = verdict
            complete = len(request.verdicts) == len(request.names)
        if complete and request.future.set_running_or_notify_cancel():
            in_order = {name: request.verdicts[name] for name in request.names}
            request.future.set_result(request.merge(in_order))

    def _withdraw_if_cancelled(
        self, request: _Request, jobs: list[_Job], future: Future[Verdict]
    ) -> None:
        if not future.cancelled():
            return
        with self._lock:
            for job in jobs:
                job.waiting.pop(request, None)
                if not job.waiting and job.future.cancel():
                    self._forget(job)

    def _forget(self, job: _Job) -> None:
        if job.call.key and self._jobs.get(job.call.key) is job:
            del self._jobs[job.call.key]


def settled(verdict: Verdict) -> Future[Verdict]:
    """A future that already has its verdict."""
    future: Future[Verdict] = Future()
    future.set_result(verdict)
    return future
