"""Mines every module of a checkout, on every core, and turns the results into task rows."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path

from magnon_verl.core import InputError, TaskRow, near_copies
from magnon_verl.core.api import connect
from magnon_verl.volterra.mining.checkout import find_checkout
from magnon_verl.volterra.mining.definitions import Definition
from magnon_verl.volterra.mining.miner import Mined, Miner
from magnon_verl.volterra.mining.options import RtlOptions
from magnon_verl.volterra.mining.parameters import parameters_of
from magnon_verl.volterra.mining.repository import Repository
from magnon_verl.volterra.mining.suites.makefile import Suite, cocotb_makefiles, read_suite
from magnon_verl.volterra.mining.summary import summary
from magnon_verl.volterra.mining.syntax import Parsed, Unusable
from magnon_verl.volterra.verilog.fingerprint import fingerprints

_PROGRESS_EVERY_S = 10
_REQUESTS_AT_ONCE = 16


def mined_rows(path: Path, options: RtlOptions, note: Callable[[str], None]) -> Iterator[TaskRow]:
    """The tasks of a checkout, in the order of its files. `note` gets progress and the summary."""
    checkout = find_checkout(path, options.file_list)
    checkout.defines |= {k: "" if v is None else str(v) for k, v in options.defines.items()}
    repository = Repository(checkout)
    _check_parameters(repository, options)
    modules = [
        module
        for module in repository.modules
        if not any(
            fnmatchcase(name, pattern)
            for name in (module.name, checkout.name_of(module.file))
            for pattern in options.exclude
        )
    ]
    note(f"Found {len(modules)} modules in {len(checkout.sources)} files.")
    suites = _suites(repository, note) if "tests" in options.kinds else {}
    results = _mine_all(repository, modules, suites, options, note)
    names = _distinct_names(modules)
    origins = near_copies(
        [next(fingerprints(module.text), frozenset()) for module in modules],
        names=[m.name for m in modules],
    )
    for module, name, origin, mined in zip(modules, names, origins, results, strict=True):
        numbers: Counter[str] = Counter()
        for kind, task in mined.tasks:
            numbers[kind] += 1
            fields = asdict(task)
            tags = {
                "source": checkout.root.name,
                "kind": kind,
                "level": fields.pop("level"),
                "family": kind,
                "origin": modules[origin].name,
                "module": module.name,
                "file": checkout.name_of(module.file),
                **fields.pop("tags"),
            }
            yield TaskRow(id=f"{name}/{kind}-{numbers[kind]}", tags=tags, **fields)
    note(summary(repository, modules, results))


def _mine_all(
    repository: Repository,
    modules: Sequence[Definition],
    suites: Mapping[tuple[str, Path], Sequence[Suite]],
    options: RtlOptions,
    note: Callable[[str], None],
) -> list[Mined]:
    # A thread only prepares a module's candidates, and waits for the workers that judge them.
    cores = options.workers or len(os.sched_getaffinity(0))
    threads = ThreadPoolExecutor(max(cores, _REQUESTS_AT_ONCE) if options.server else cores)
    try:
        with connect(workers=options.workers, cache=False) as scorer:
            miner = Miner(scorer, options)
            longest_first = sorted(enumerate(modules), key=lambda pair: -len(pair[1].text))
            futures = {
                place: threads.submit(
                    miner.mine,
                    module,
                    repository.needed_by(module),
                    suites.get((module.name, module.file), ()),
                )
                for place, module in longest_first
            }
            tasks, noted = 0, time.monotonic()
            for done, future in enumerate(as_completed(futures.values()), 1):
                tasks += len(future.result().tasks)
                if time.monotonic() - noted > _PROGRESS_EVERY_S:
                    note(f"{done} of {len(modules)} modules done, {tasks} tasks so far.")
                    noted = time.monotonic()
            return [futures[place].result() for place in range(len(modules))]
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _suites(
    repository: Repository, note: Callable[[str], None]
) -> dict[tuple[str, Path], list[Suite]]:
    """The cocotb suites of each module, by its name and its file."""
    suites: dict[tuple[str, Path], list[Suite]] = {}
    for makefile in cocotb_makefiles(repository.checkout):
        try:
            suite = read_suite(makefile, repository.checkout)
            if not (top := repository.find(suite.top, makefile)):
                raise Unusable("no source file defines its top module", suite.top)
            # Of a module that has copies, only the first is mined.
            top = next((first for copy, first in repository.copies if copy is top), top)
            suites.setdefault((top.name, top.file), []).append(suite)
        except Unusable as problem:
            note(f"Left out {repository.checkout.name_of(makefile)}: {problem}")
    return suites


def _check_parameters(repository: Repository, options: RtlOptions) -> None:
    for name, values in options.parameters.items():
        modules = [module for module in repository.modules if module.name == name]
        if not modules:
            raise InputError(f"parameters.{name}: there is no such module.")
        known = [each.name for module in modules for each in parameters_of(Parsed(module.text))]
        if unknown := sorted(set(values) - set(known)):
            raise InputError(
                f"parameters.{name}.{unknown[0]}: the module has no such parameter. It has "
                f"{', '.join(known) or 'none'}."
            )


def _distinct_names(modules: Sequence[Definition]) -> list[str]:
    """A second module of one name is `name~2`."""
    seen: Counter[str] = Counter()
    names = []
    for module in modules:
        seen[module.name] += 1
        names.append(module.name + f"~{seen[module.name]}" * (seen[module.name] > 1))
    return names
