"""Makes the tasks of one module, or says why there are none. Results are remembered on disk."""

import json
import pkgutil
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from itertools import islice

from pydantic import TypeAdapter, ValidationError

from magnon_verl.core.api import ScoringBackend
from magnon_verl.core.files import cache_folder, replacing
from magnon_verl.volterra.mining.definitions import Definition
from magnon_verl.volterra.mining.module import configurations
from magnon_verl.volterra.mining.options import KINDS, RtlOptions
from magnon_verl.volterra.mining.syntax import Unusable
from magnon_verl.volterra.mining.workbench import EQUIV, MinedTask, Streams, Workbench

_CONFIGURATIONS = 2
# Of one kind and level. A module whose candidates keep failing is mostly dead code.
_MOST_UNSOUND_IN_A_ROW = 4
_NOT_ABOUT_THE_TASKS = {"workers", "exclude", "file_list", "defines", "parameters"}


@dataclass(frozen=True)
class Mined:
    """A module's tasks, each with its kind, or else why it has none."""

    tasks: tuple[tuple[str, MinedTask], ...] = ()
    cause: str = ""
    explanation: str = ""


class Miner:
    """Is safe to share between threads."""

    def __init__(self, scorer: ScoringBackend, options: RtlOptions) -> None:
        self._scorer, self._options = scorer, options
        chosen = options.model_dump(mode="json", exclude=_NOT_ABOUT_THE_TASKS)
        self._identity = json.dumps([scorer.versions([EQUIV]), chosen], sort_keys=True)

    def mine(self, definition: Definition, needs: Sequence[Definition]) -> Mined:
        """What an earlier run found for the same code and options, or else what this one finds."""
        fixed = self._options.parameters.get(definition.name, {})
        code = [(each.text, each.comment, str(each.problem)) for each in (definition, *needs)]
        key = sha256(json.dumps([self._identity, fixed, code]).encode()).hexdigest()
        file = cache_folder() / "mined-rtl-1" / key[:2] / f"{key}.json"
        with suppress(OSError, ValidationError):
            return _adapter().validate_json(file.read_bytes())
        try:
            mined = Mined(self._tasks(definition, needs, fixed))
        except Unusable as problem:
            mined = Mined((), problem.cause, str(problem))
        with replacing(file) as stream:
            stream.write(_adapter().dump_json(mined).decode())
        return mined

    def _tasks(
        self, definition: Definition, needs: Sequence[Definition], fixed: dict[str, int | str]
    ) -> tuple[tuple[str, MinedTask], ...]:
        problems = []
        for module in islice(configurations(definition, needs, fixed), _CONFIGURATIONS):
            bench = Workbench(module, self._scorer, self._options)
            tasks = []
            try:
                bench.require_a_sound_reference()
                for task in islice(self._in_turns(bench), self._options.per_module):
                    tasks.append(task)
                raise Unusable("has no live code of the kinds and levels asked for")
            except Unusable as problem:
                problems.append(problem)
            if tasks:
                return tuple(tasks)
        raise problems[0]

    def _in_turns(self, bench: Workbench) -> Iterator[tuple[str, MinedTask]]:
        """A task from each stream in turn. Their order differs by module, so that none starves."""
        streams = []
        for kind in self._options.kinds:
            made: Streams = pkgutil.resolve_name(KINDS[kind])(bench)
            streams += [(kind, stream) for stream in made]
        bench.rng("turns").shuffle(streams)
        waiting, prompts = deque(streams), Counter[str]()
        while waiting:
            kind, stream = waiting.popleft()
            if task := next(filter(None, islice(stream, _MOST_UNSOUND_IN_A_ROW)), None):
                waiting.append((kind, stream))
                prompts[task.prompt] += 1
                if prompts[task.prompt] == 1:
                    yield kind, task


@cache
def _adapter() -> TypeAdapter[Mined]:
    return TypeAdapter(Mined)
