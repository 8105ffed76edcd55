"""The generator `mouseion.lineage`: pipeline logs, and the provenance behind them."""

import json
from dataclasses import replace
from datetime import datetime, timedelta
from random import Random
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from magnon_verl.core import Draft, Generator, GeneratorOptions
from magnon_verl.mouseion.rewards import LineageTask

if TYPE_CHECKING:
    from magnon_verl.mouseion.pipeline import Line

_MOST_DRAWS = 100
_NAMESPACE = "urn:run:"
_PREFIXES = {"ex": _NAMESPACE}
_PROMPT = """\
This is the log of a data pipeline.

```log
{log}
```

Write the provenance of {targets} as one W3C PROV document in a code block. Trace it back to every \
source, and to the agents responsible. Claim nothing that the log does not show.

Names go in the namespace `prefix ex <urn:run:>`. A file is an entity named as in the log; a \
version after the first gets a suffix, as in `ex:data.csv.v2`. Each attempt at a step is an \
activity, as in `ex:load.1`. People and service accounts are agents. Use these relations, in \
PROV-N between `document` and `endDocument`, or in PROV-JSON, PROV-XML or Turtle:

- `wasGeneratedBy(file, attempt, -)` and `used(attempt, file, -)`
- `wasAssociatedWith(attempt, agent, -)` for the agent that started it
- `actedOnBehalfOf(account, person)`
- `wasAttributedTo(file, person)` for an upload"""


class PipelineOptions(GeneratorOptions):
    levels: tuple[Annotated[int, Field(ge=0, le=3)], ...] = Field((1, 2, 3), min_length=1)
    """0 is a one-line log, for tiny models."""
    steps: int | None = Field(default=None, ge=2, le=2000)
    """Takes the place of the level's own number of steps."""


class PipelineGenerator(Generator[PipelineOptions]):
    """Logs of data pipelines with fan-in, retries, replaced files and noise."""

    options_type = PipelineOptions

    def draft(self, rng: Random, options: PipelineOptions) -> Draft:
        from magnon_verl.mouseion.edges import Edge, causes_of, write_answer, write_provn
        from magnon_verl.mouseion.graphs import reachable
        from magnon_verl.mouseion.pipeline import Pipeline, Shape
        from magnon_verl.mouseion.wrong_answers import all_pairs

        level = rng.choice(options.levels)
        if level == 0:
            return _one_step(rng)
        shape = {
            1: Shape(rng.randint(2, 3), 2, 1, retry_rate=0, noise_rate=0.1, replace_rate=0),
            2: Shape(rng.randint(3, 6), 3, 2, retry_rate=0.3, noise_rate=0.15, replace_rate=0),
            3: Shape(rng.randint(6, 9), 4, 3, retry_rate=0.3, noise_rate=0.2, replace_rate=0.04),
        }[level]
        for _ in range(_MOST_DRAWS):
            pipeline = Pipeline(rng, replace(shape, steps=options.steps or shape.steps))
            edges = [
                Edge(kind, _NAMESPACE + effect, _NAMESPACE + cause)
                for kind, effect, cause in dict.fromkeys(pipeline.edges)
            ]
            behind = reachable(causes_of(edges), [_NAMESPACE + name for name in pipeline.targets])
            lineage = [edge for edge in edges if edge.effect in behind]
            # In a lineage that is too plain, linking every pair is nearly right.
            if len(all_pairs(lineage)) >= 2 * len(lineage):
                break
        targets = tuple(f"ex:{name}" for name in pipeline.targets)
        reference = write_provn(edges, _PREFIXES, (_NAMESPACE + n for n in pipeline.bystanders))
        return Draft(
            key=repr(pipeline.structure),
            family=f"pipeline{level}",
            prompt=_PROMPT.format(log=_styled(pipeline.log, rng), targets=" and ".join(targets)),
            task=LineageTask(reference=reference, targets=targets),
            solution=write_answer(lineage, _PREFIXES),
            tags={"level": level},
        )


def _one_step(rng: Random) -> Draft:
    """Telling three names apart is the whole task, so they are its key."""
    step = rng.choice(("sort", "join", "scan", "pack", "load", "clean"))
    source, target = rng.sample(("a", "b", "c", "d", "e", "f", "g", "h"), 2)
    opening = f"document\nprefix ex <{_NAMESPACE}>\n"
    body = (
        f"used(ex:{step}, ex:{source}, -)\nwasGeneratedBy(ex:{target}, ex:{step}, -)\nendDocument"
    )
    return Draft(
        key=f"{step} {source} {target}",
        family="pipeline0",
        prompt=f"Log: {step} read {source}, wrote {target}. Write its PROV-N.",
        task=LineageTask(reference=opening + body, targets=(f"ex:{target}",)),
        solution=f"```provn\n{opening}{body}\n```",
        prefill=f"```provn\n{opening}",
        stop="endDocument",
        suffix="\n```",
        tags={"level": 0},
    )


def _styled(log: list["Line"], rng: Random) -> str:
    style = rng.choice(("plain", "syslog", "logfmt", "json"))
    now = datetime(2025, 1, 1) + timedelta(minutes=rng.randrange(500_000))
    lines = []
    for line in log:
        now += timedelta(seconds=rng.randrange(40))
        time, level = f"{now:%H:%M:%S}", line.level.lower()
        if style == "plain":
            lines.append(f"{time} {line.level} [{line.source}] {line.message}")
        elif style == "syslog":
            lines.append(f"{now:%m-%d} {time} {line.source}: {line.message}")
        elif style == "logfmt":
            lines.append(f't={time} level={level} src={line.source} msg="{line.message}"')
        else:
            lines.append(json.dumps({"t": time, "src": line.source, "msg": line.message}))
    return "\n".join(lines)
