"""Makes the tasks of one module, or says why there are none. Results are remembered on disk."""

import json
import math
import pkgutil
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from hashlib import sha256
from itertools import islice

from pydantic import TypeAdapter, ValidationError

from magnon_verl.core.api import ScoringBackend
from magnon_verl.core.files import cache_folder, replacing
from magnon_verl.volterra.mining.definitions import Definition
from magnon_verl.volterra.mining.module import configurations
from magnon_verl.volterra.mining.options import KINDS, RtlOptions
from magnon_verl.volterra.mining.suites.bench import suite_bench
from magnon_verl.volterra.mining.suites.makefile import Suite
from magnon_verl.volterra.mining.syntax import Unusable
from magnon_verl.volterra.mining.workbench import EQUIV, MinedTask, Streams, Workbench

_CONFIGURATIONS = 2
# Of one kind and level. A module whose candidates keep failing is mostly dead code.
_MOST_UNSOUND_IN_A_ROW = 4
_NOT_ABOUT_THE_TASKS = {"workers", "exclude", "file_list", "defines", "parameters"}


@dataclass(frozen=True)
class Mined:
    """A module's tasks, each with its kind, and why it has none, or none from its tests."""

    tasks: tuple[tuple[str, MinedTask], ...] = ()
    cause: str = ""
    explanation: str = ""


class Miner:
    """Is safe to share between threads."""

    def __init__(self, scorer: ScoringBackend, options: RtlOptions) -> None:
        self._scorer, self._options = scorer, options
        chosen = options.model_dump(mode="json", exclude=_NOT_ABOUT_THE_TASKS)
        self._identity = json.dumps([scorer.versions([EQUIV]), chosen], sort_keys=True)

    def mine(
        self, definition: Definition, needs: Sequence[Definition], suites: Sequence[Suite] = ()
    ) -> Mined:
        """What an earlier run found for the same code and options, or else what this one finds."""
        fixed = self._options.parameters.get(definition.name, {})
        code = [(each.text, each.comment, str(each.problem)) for each in (definition, *needs)]
        inputs = [self._identity, fixed, code, [asdict(suite) for suite in suites]]
        key = sha256(json.dumps(inputs).encode()).hexdigest()
        file = cache_folder() / "mined-rtl" / key[:2] / f"{key}.json"
        with suppress(OSError, ValidationError):
            return _adapter().validate_json(file.read_bytes())
        problems: list[Unusable] = []
        tested = self._tested(definition, needs, suites, problems)
        # A driver that the tests lack may be installed by the next run.
        is_lasting = bool(tested) or not suites
        tasks = tested + self._proved(definition, needs, len(tested), problems)
        if not tasks:
            problems.append(Unusable("has no live code of the kinds and levels asked for"))
        worth_telling = problems[:1] if not tasks or not is_lasting else []
        mined = Mined(tuple(tasks), *(text for p in worth_telling for text in (p.cause, str(p))))
        if is_lasting:
            with replacing(file) as stream:
                stream.write(_adapter().dump_json(mined).decode())
        return mined

    def _tested(
        self,
        definition: Definition,
        needs: Sequence[Definition],
        suites: Sequence[Suite],
        problems: list[Unusable],
    ) -> list[tuple[str, MinedTask]]:
        """The tasks of the kind `tests`, which take their share of the module's."""
        options = self._options
        if options.kinds == ("tests",) and not suites:
            problems.append(Unusable("has no cocotb tests"))
        for suite in suites:
            try:
                bench = suite_bench(definition, needs, suite, self._scorer, options)
                most = math.ceil(options.per_module / len(options.kinds))
                if tasks := list(islice(_in_turns(bench, ["tests"], problems), most)):
                    return tasks
            except Unusable as problem:
                problems.append(problem)
        return []

    def _proved(
        self,
        definition: Definition,
        needs: Sequence[Definition],
        made: int,
        problems: list[Unusable],
    ) -> list[tuple[str, MinedTask]]:
        """The tasks of the other kinds, under the first parameters that give any."""
        options = self._options
        kinds = [kind for kind in options.kinds if kind != "tests"]
        modules = configurations(definition, needs, options.parameters.get(definition.name, {}))
        try:
            for module in islice(modules, _CONFIGURATIONS if kinds else 0):
                if module.bits > options.max_bits:
                    advice = "Raise max_bits, or give it smaller parameters."
                    problems.append(Unusable("too large", f"it has {module.bits} bits. {advice}"))
                    continue
                made_in_turns = _in_turns(Workbench(module, self._scorer, options), kinds, problems)
                if tasks := list(islice(made_in_turns, options.per_module - made)):
                    return tasks
        except Unusable as problem:
            problems.append(problem)
        return []


def _in_turns(
    bench: Workbench, kinds: Sequence[str], problems: list[Unusable]
) -> Iterator[tuple[str, MinedTask]]:
    """A task from each stream in turn. Their order differs by module, so that none starves."""
    streams = []
    try:
        bench.require_a_sound_reference()
        for kind in kinds:
            made: Streams = pkgutil.resolve_name(KINDS[kind])(bench)
            streams += [(kind, stream) for stream in made]
    except Unusable as problem:
        problems.append(problem)
    bench.rng("turns").shuffle(streams)
    waiting, prompts = deque(streams), set()
    while waiting:
        kind, stream = waiting.popleft()
        try:
            task = next(filter(None, islice(stream, _MOST_UNSOUND_IN_A_ROW)), None)
        except Unusable as problem:
            problems.append(problem)
            continue
        if task:
            waiting.append((kind, stream))
            if task.prompt not in prompts:
                prompts.add(task.prompt)
                yield kind, task


@cache
def _adapter() -> TypeAdapter[Mined]:
    return TypeAdapter(Mined)
