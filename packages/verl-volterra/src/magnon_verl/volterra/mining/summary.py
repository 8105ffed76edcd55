"""What an import made, and why each other module gave nothing."""

from collections import Counter
from collections.abc import Sequence

from magnon_verl.volterra.mining.definitions import Definition
from magnon_verl.volterra.mining.miner import Mined
from magnon_verl.volterra.mining.repository import Repository
from magnon_verl.volterra.mining.sites import LEVELS


def summary(repository: Repository, modules: Sequence[Definition], results: Sequence[Mined]) -> str:
    """A line for each module or file that was left out, and then two tables."""
    name_of = repository.checkout.name_of
    lines = [f"Left out {name_of(file)}: {why}" for file, why in repository.unreadable.items()]
    fates = Counter(f"file: {problem.cause}" for problem in repository.unreadable.values())
    for copy, original in repository.copies:
        why = f"a copy of the one in {name_of(original.file)}"
        lines.append(f"Left out {copy.name} ({name_of(copy.file)}): {why}")
        fates["a copy of another file's module"] += 1
    fates["excluded"] = len(repository.modules) - len(modules)
    first: dict[str, Definition] = {}
    for module, mined in zip(modules, results, strict=True):
        if (other := first.setdefault(module.name, module)) is not module:
            lines.append(
                f"{module.name} is defined in both {name_of(other.file)} and "
                f"{name_of(module.file)}. Each is mined, and a module that uses it gets the nearer."
            )
        if not mined.tasks:
            lines.append(f"Left out {module.name} ({name_of(module.file)}): {mined.explanation}")
            fates[mined.cause] += 1
        elif mined.explanation:
            lines.append(f"The tests of {module.name} give no tasks: {mined.explanation}")
    used = sum(bool(mined.tasks) for mined in results)
    lines += ["", "modules", f"{used:7}  gave tasks"]
    lines += [f"{count:7}  {cause}" for cause, count in fates.most_common() if count]
    counts = Counter((kind, task.level) for mined in results for kind, task in mined.tasks)
    if counts:
        lines += ["", "tasks   " + "".join(f"  level {level}" for level in LEVELS)]
    for kind in sorted({kind for kind, _ in counts}):
        lines.append(f"{kind:8}" + "".join(f"{counts[kind, level]:9}" for level in LEVELS))
    return "\n".join(lines)
