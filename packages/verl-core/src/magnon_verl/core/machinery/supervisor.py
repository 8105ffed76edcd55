"""The pool's end of one worker process: sends it calls, and reads what became of them."""

import json
import os
import pickle
import select
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any, TypeVar

from magnon_verl.core.machinery.processes import OUTSIDE_SIGNALS, ProcessTree
from magnon_verl.core.machinery.watchdog import Breach
from magnon_verl.core.machinery.worker import RING, Ending, take_tickets
from magnon_verl.core.protocol.errors import BudgetExceeded, InfrastructureError, MagnonError
from magnon_verl.core.protocol.reward import Budget

T = TypeVar("T")
Work = tuple[Callable[[Any], Any], object, Budget]
"""A function, its argument, and the budget of its time inside `meter.metered()`."""

PATIENCE_S = 1.0
"""After this long, the calls of a batch that have not begun are given back."""

_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # so that the order of a set cannot change a verdict
    "PYTHONUTF8": "1",  # nor the locale
    "OMP_NUM_THREADS": "1",
}


class WorkerDied(MagnonError):
    """The worker ended in mid-call. `metered` says whether the answer can have made it crash."""

    def __init__(self, message: str, metered: bool = False, reason: str = "infrastructure") -> None:
        super().__init__(message)
        self.metered = metered
        self.reason = reason


class Bloated(BudgetExceeded):
    """The worker was killed after it had been over the budget, though perhaps in another call."""


class Worker:
    """One warm process. After a call raises, it is closed and must be replaced."""

    def __init__(self) -> None:
        self._channel, channel = Pipe()
        lifeline, self._lifeline = os.pipe()
        self._tickets, self._ticket_office = os.pipe()
        self._bell, bell = os.pipe()
        os.set_blocking(self._tickets, False)
        os.set_blocking(self._bell, False)
        theirs = (channel.fileno(), lifeline, self._tickets, bell)
        command = [sys.executable, "-P", "-m", "magnon_verl.core.machinery.worker"]
        try:
            self._keeper = subprocess.Popen(
                [*command, *map(str, theirs)],
                pass_fds=theirs,
                stdin=subprocess.DEVNULL,
                stdout=2,  # a plugin's prints must not mix with results
                start_new_session=True,
                env=os.environ | _ENVIRONMENT,
            )
        except OSError as error:
            self._close_descriptors()
            raise InfrastructureError(f"Cannot start a worker: {error}") from error
        finally:
            channel.close()
            os.close(lifeline)
            os.close(bell)
        self._tree = ProcessTree(self._keeper.pid)
        self._ringing = _poller(self._bell)
        self._readable = _poller(self._channel.fileno())
        self._either = _poller(self._bell, self._channel.fileno())
        self._closing = threading.Lock()
        self._answered = 0
        self._hung_up = False
        self._last_words = b""
        self._channel.send(sys.path)
        self.closed = False

    @property
    def pid(self) -> int:
        """The keeper, which is the parent of the process that does the work."""
        return self._keeper.pid

    def call(
        self,
        function: Callable[[Any], T],
        argument: object,
        budget: Budget,
        abandoned: Callable[[], bool] = lambda: False,
    ) -> T:
        """Run `function(argument)` there. Its time inside `meter.metered()` is held to `budget`."""
        result: T
        ((result,),) = self.call_batch([(function, argument, budget)], abandoned, lambda _: None)
        return result

    def call_batch(
        self,
        batch: Sequence[Work],
        abandoned: Callable[[], bool],
        give_back: Callable[[int], None],
    ) -> Iterator[list[Any]]:
        """Make calls in order, and yield their results, as many at a time as are ready.

        An exception is that of the first call without a result. If the batch is slow,
        `give_back(n)` says that its last n calls will not be made.
        """
        try:
            yield from self._exchange(batch, abandoned, give_back)
        except BaseException:
            self.close()
            raise

    def interrupt(self) -> None:
        """Have the keeper end the worker. Any thread may call this, to wake one that waits."""
        with self._closing, suppress(BrokenPipeError):
            if not self.closed:
                os.write(self._lifeline, b"x")

    def close(self) -> None:
        """End the worker and all that it started, and wait until they are gone."""
        with self._closing:
            if self.closed:
                return
            self.closed = True
            # A write, as a fork of this process may hold the pipe open too.
            try:
                os.write(self._lifeline, b"x")
            except BrokenPipeError:
                self._tree.kill_descendants()
            self._keeper.wait()
            self._listen()
            self._close_descriptors()

    def _exchange(
        self,
        batch: Sequence[Work],
        abandoned: Callable[[], bool],
        give_back: Callable[[int], None],
    ) -> Iterator[list[Any]]:
        calls = [
            (function, argument, (budget.cpu_s, budget.memory_mb, budget.wall_s))
            for function, argument, budget in batch
        ]
        if len(calls) > 1:
            os.write(self._ticket_office, bytes(len(calls) - 1))
        try:
            self._channel.send(calls)
        except ConnectionError:
            raise self._cause_of_death(batch[0][2]) from None
        done, expected = 0, len(batch)
        deadline = time.monotonic() + PATIENCE_S
        awaited = self._ringing
        while done < expected:
            woken = awaited.poll(PATIENCE_S * 1000)
            alive = self._listen() if woken else self._keeper.poll() is None
            results, failure = self._read_results(expected - done)
            done += len(results)
            # A ring before the end means that the worker has more to send than the channel holds.
            awaited = self._either if woken and not self._hung_up else self._ringing
            if results:
                yield results
            if failure:
                raise InfrastructureError(f"A worker failed:\n{failure}")
            if done == expected:
                return
            if abandoned():
                raise InfrastructureError("The worker pool was closed.", "cancelled")
            if not alive:
                raise self._cause_of_death(batch[done][2])
            if time.monotonic() >= deadline:
                unbegun = take_tickets(self._tickets, expected)
                expected -= unbegun
                give_back(unbegun)

    def _listen(self) -> bool:
        """Empty the bell. False once the worker has ended."""
        try:
            heard = os.read(self._bell, 2**16)
        except BlockingIOError:
            return True
        self._last_words += heard.replace(RING, b"")
        return bool(heard) and not self._last_words

    def _read_results(self, most: int) -> tuple[list[Any], str | None]:
        """The results that have arrived, and the traceback of a call after them that raised."""
        results: list[Any] = []
        while len(results) < most and self._readable.poll(0):
            try:
                returned, value = pickle.loads(self._channel.recv_bytes())
            except (EOFError, OSError):
                self._hung_up = True  # the bell will say why
                break
            if not returned:
                return results, value
            results.append(value)
            self._answered += 1
        return results, None

    def _cause_of_death(self, budget: Budget) -> MagnonError:
        self.close()
        if self._last_words:
            ending = Ending(*json.loads(self._last_words))
        else:
            ending = Ending(self._keeper.returncode, 0, False, 0, None)
        # The keeper may have judged a call that finished just before it was killed.
        in_this_call = ending.call == self._answered + 1
        if ending.breach and in_this_call:
            breach = Breach(*ending.breach)
            kind = BudgetExceeded if ending.metered else InfrastructureError
            return kind(breach.message, breach.reason)
        metered = ending.metered and in_this_call
        if -ending.status not in OUTSIDE_SIGNALS:
            status = ending.status if ending.status >= 0 else 128 - ending.status
            return WorkerDied(f"The worker process ended with status {status}.", metered)
        if metered and ending.peak_mb > budget.memory_mb:
            return Bloated(f"Checking it took over {budget.memory_mb} MiB.", "memory_limit")
        message = "The worker process was killed from outside. The machine may be short of memory."
        return WorkerDied(message, reason="killed")

    def _close_descriptors(self) -> None:
        self._channel.close()
        for descriptor in (self._lifeline, self._tickets, self._ticket_office, self._bell):
            os.close(descriptor)


def _poller(*descriptors: int) -> "select.poll":
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return poller
