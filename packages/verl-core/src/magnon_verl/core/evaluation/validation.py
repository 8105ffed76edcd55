"""The figures of one validation in a run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from magnon_verl.core.evaluation.statistics import pass_at_k, usual_ks
from magnon_verl.core.evaluation.tags import rates_by_tag, tags_to_list
from magnon_verl.core.protocol.rows import Tags
from magnon_verl.core.runs import SampleRecord, Validation


def validation_figures(
    step: int, samples: Sequence[SampleRecord], tags: Mapping[str, Tags]
) -> Validation:
    """The pass rate, pass@k if tasks were answered several times, and the rates by tag."""
    passes: dict[str, list[bool]] = defaultdict(list)
    for sample in samples:
        passes[sample.task_id].append(sample.status == "pass")
    fewest = min(map(len, passes.values()))
    at_k = {
        k: fmean(pass_at_k(len(task), sum(task), k) for task in passes.values())
        for k in (usual_ks(fewest) if fewest > 1 else ())
    }
    rates = rates_by_tag({task: fmean(found) for task, found in passes.items()}, tags)
    by_tag = {
        name: {value: rate.value for value, rate in rates[name].items()}
        for name in tags_to_list(rates, None)
    }
    return Validation.of(step, samples).model_copy(update={"pass_at_k": at_k, "by_tag": by_tag})
