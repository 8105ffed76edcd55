"""A script that scores with its temporary folder on a small disk, and prints what it finds.

Run it in a mount namespace of its own, with TMPDIR on a disk of about 100 MB.
"""

import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from faults.right_answers import ROWS, right_answer

from magnon_verl.core import Sample
from magnon_verl.core.scoring import cache
from magnon_verl.core.scoring.scorer import Scorer

BALLAST = Path(tempfile.gettempdir(), "ballast")
FILLER = """```python
import itertools
def total(n):
    for number in itertools.count():
        open(str(number), "wb").write(bytes(2**23))
```"""


def leave_room(size):
    BALLAST.unlink(missing_ok=True)
    disk = os.statvfs(BALLAST.parent)
    with BALLAST.open("wb") as file, suppress(OSError):
        os.posix_fallocate(file.fileno(), 0, disk.f_bavail * disk.f_frsize - size)


def show(case, verdict):
    print(json.dumps({"case": case, **verdict.model_dump()}), flush=True)


cache.cache_folder = Path.cwd  # no verdicts yet, and the tools that are installed

for reward in ROWS:
    with Scorer(workers=1) as scorer:
        show("before", scorer.score(right_answer(reward)))
        samples = []
        for room in (0, 2**14):
            leave_room(room)
            # An answer to a task that is prepared, and one to a task that is not.
            for sample in (right_answer(reward), right_answer(reward, room + 1)):
                samples.append(sample)
                show("full", scorer.score(sample))
        BALLAST.unlink()
        for sample in samples[:1] + samples[-1:]:
            show("after", scorer.score(sample))

with Scorer(workers=1) as scorer:
    task = ROWS["envs.code"][0]
    show("filler", scorer.score(Sample(id="a", reward="envs.code", task=task, response=FILLER)))
