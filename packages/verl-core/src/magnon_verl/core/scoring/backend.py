"""What scoring looks like to its callers, whether it happens here or on a router."""

import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Self

from magnon_verl.core.protocol.rows import Sample, TaskRow
from magnon_verl.core.protocol.verdict import Verdict

MAX_RESPONSE_CHARS = 2**20


def oversized(response: str | Sequence[str]) -> Verdict | None:
    """The verdict for an answer that is too long to be sent anywhere."""
    length = len(response) if isinstance(response, str) else sum(len(t) + 1 for t in response)
    if length > MAX_RESPONSE_CHARS:
        return Verdict.fail("too_long", f"The answer is over {MAX_RESPONSE_CHARS} characters long.")
    return None


class ScoringBackend(ABC):
    """Scores samples. It is safe to share between threads; close it when done."""

    window = 256
    """How many samples `score_all` reads ahead."""

    @abstractmethod
    def submit(self, sample: Sample) -> Future[Verdict]:
        """Start scoring. The future never raises: a fault is an `error` verdict.

        A caller that no longer wants the verdict may cancel the future.
        """

    @abstractmethod
    def versions(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        """All that the verdicts of each named reward or environment depend on."""

    @abstractmethod
    def vet(self, row: TaskRow) -> None:
        """Raise `InputError` if the row is bad input, such as one with an unknown reward."""

    @abstractmethod
    def close(self) -> None:
        """Abandon unfinished work, and release processes and connections."""

    def score(self, sample: Sample) -> Verdict:
        """One sample's verdict."""
        return self.submit(sample).result()

    def score_all(self, samples: Iterable[Sample]) -> Iterator[Verdict]:
        """Verdicts in the order of the samples, each as soon as it is known, in bounded memory.

        If reading the samples fails, the verdicts of those before the fault come first.
        """
        pending: queue.Queue[Future[Verdict] | BaseException | None] = queue.Queue(self.window)
        abandoned = threading.Event()

        def feed() -> None:
            try:
                for sample in samples:
                    pending.put(self.submit(sample))
                    if abandoned.is_set():
                        return
                pending.put(None)
            except BaseException as error:
                pending.put(error)

        threading.Thread(target=feed, daemon=True).start()
        try:
            while (item := pending.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item.result()
        finally:
            abandoned.set()
            while not pending.empty():
                if isinstance(item := pending.get(), Future):
                    item.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
