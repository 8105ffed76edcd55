"""`optimise` tasks: the model rewrites a whole module to be smaller."""

from collections.abc import Iterator

from magnon_verl.volterra.mining.prompts import surroundings
from magnon_verl.volterra.mining.sites import BODY
from magnon_verl.volterra.mining.workbench import MinedTask, Streams, Workbench
from magnon_verl.volterra.ppa.prompt import ppa_prompt
from magnon_verl.volterra.verilog.hole import as_response

PPA = "volterra.ppa"

# In NAND2 gates and in inverter delays. Below these there is next to nothing to save.
_LEAST = {"area": 20, "delay": 8}


def optimise_tasks(bench: Workbench) -> Streams:
    """One task for each objective, if whole modules are among the levels asked for."""
    return [_tasks(bench)] if BODY in bench.options.levels else []


def _tasks(bench: Workbench) -> Iterator[MinedTask]:
    """No better version is known, so the solution is the module itself, which earns the base."""
    module, solution = bench.module, as_response(bench.module.text)
    shown = "\n".join(filter(None, [module.comment, module.text]))
    for objective in bench.options.objectives:
        prompt = ppa_prompt(module.name, shown, objective, surroundings(module, module.text, shown))
        if len(prompt) > bench.options.max_prompt_chars:
            return
        task = module.task | {"objective": objective}
        verdict = bench.score(PPA, task, solution)
        if verdict.status != "pass":
            return
        figures = objective.split("_")
        if any(float(str(verdict.details[name])) >= _LEAST[name] for name in figures):
            yield MinedTask(
                level=BODY,
                prompt=prompt,
                task=task,
                solution=solution,
                reward=PPA,
                tags={"objective": objective},
            )
