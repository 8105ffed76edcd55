"""`verify` tasks: the model writes a testbench for a whole module."""

from collections.abc import Iterator

from magnon_verl.core import TaskError
from magnon_verl.volterra.mining.prompts import surroundings
from magnon_verl.volterra.mining.sites import BODY
from magnon_verl.volterra.mining.workbench import MinedTask, Streams, Workbench
from magnon_verl.volterra.verify.model_bench import model_bench
from magnon_verl.volterra.verify.prompt import verify_prompt
from magnon_verl.volterra.verify.subject import Subject
from magnon_verl.volterra.verify.task import VerifyTask
from magnon_verl.volterra.verilog.design import Rejected
from magnon_verl.volterra.verilog.hole import as_response

VERIFY = "volterra.verify"

_FEWEST_FAULTS = 3


def verify_tasks(bench: Workbench) -> Streams:
    """One task, if whole modules are among the levels asked for."""
    return [_tasks(bench)] if BODY in bench.options.levels else []


def _tasks(bench: Workbench) -> Iterator[MinedTask]:
    """The module's code is its only specification, so the prompt shows it."""
    module = bench.module
    shown = "\n".join(filter(None, [module.comment, module.text]))
    description = [*surroundings(module, module.text, shown), "This implementation is correct:"]
    prompt = verify_prompt(module.name, [*description, as_response(shown)])
    if len(prompt) > bench.options.max_prompt_chars:
        return
    task = {key: value for key, value in module.task.items() if key in VerifyTask.model_fields}
    task["seed"] = bench.options.seed
    try:
        solution = as_response(model_bench(Subject(VerifyTask.model_validate(task))))
    except (Rejected, TaskError):
        return
    verdict = bench.score(VERIFY, task, solution)
    if verdict.status == "pass" and int(str(verdict.details["faulty"])) >= _FEWEST_FAULTS:
        yield MinedTask(level=BODY, prompt=prompt, task=task, solution=solution, reward=VERIFY)
