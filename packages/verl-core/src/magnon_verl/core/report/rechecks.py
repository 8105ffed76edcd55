"""What the stricter judges have found in a run or an evaluation, in a size that fits a page."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path

from magnon_verl.core.evaluation.recheck import RecheckTally
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.runs.directory import rechecks
from magnon_verl.core.runs.records import Recheck

_MOST_SHOWN = 50


@dataclass
class Findings:
    """One judge's."""

    name: str
    whole: RecheckTally = field(default_factory=RecheckTally)
    steps: dict[int, RecheckTally] = field(default_factory=lambda: defaultdict(RecheckTally))
    overturned: deque[Recheck] = field(default_factory=lambda: deque(maxlen=_MOST_SHOWN))
    """The latest."""


def read_findings(folder: Path, damage: list[str]) -> list[Findings]:
    """A damaged file is read as far as it goes, and the fault is added to `damage`."""
    judges = []
    for name, lines in rechecks(folder).items():
        judges.append(found := Findings(name))
        try:
            for finding in lines:
                found.whole.add(finding)
                found.steps[finding.step].add(finding)
                if finding.status == "fail":
                    found.overturned.append(finding)
        except (InputError, OSError) as error:
            damage.append(str(error).replace(f"{folder}/", ""))
    return judges
