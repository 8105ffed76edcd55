"""`spec` tasks: a chat server describes a module, and the model writes it from the description."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from string import Template

from magnon_verl.core import answer_text
from magnon_verl.core.chat import PromptRefused, ask
from magnon_verl.volterra.mining.prompts import surroundings
from magnon_verl.volterra.mining.sites import BODY, LEVELS, MOST_LINES, Site, sites
from magnon_verl.volterra.mining.syntax import Unusable
from magnon_verl.volterra.mining.workbench import MinedTask, Streams, Workbench
from magnon_verl.volterra.verilog.hole import as_response
from magnon_verl.volterra.verilog.tokens import without_comments

_ATTEMPTS = 2
# A shorter statement, such as `q <= d;`, is a fair way to say one part of what a module does.
_TELLING_CHARS = 16


def spec_tasks(bench: Workbench) -> Streams:
    """At most one task. Its level is the smallest that the module's body fits."""
    for site in sites(bench.module, BODY):
        lines = len(_statements(site))
        level = next(level for level in LEVELS if lines <= MOST_LINES[level])
        if level in bench.options.levels:
            return [_task(bench, site, level)]
    return []


def _task(bench: Workbench, site: Site, level: int) -> Iterator[MinedTask]:
    module = bench.module
    if "require_proof" not in bench.task:
        raise Unusable("the prover cannot model it, so no description can be checked")
    if not bench.needs_work(site):
        return
    given = surroundings(module, module.text, module.text)
    request = Template(Path(__file__).with_name("describe.txt").read_text(encoding="utf-8"))
    code = "\n\n".join([*given, as_response(f"{module.comment}\n{module.text}".strip())])
    cause, detail = "", ""
    for attempt in range(_ATTEMPTS):
        description = _reply(bench, request.substitute(name=module.name, code=code), attempt)
        paragraphs = [
            f"Write the Verilog module `{module.name}`, in a code block.",
            description,
            *given,
            "It has this header:",
            as_response(site.hole.filled("// your code")),
        ]
        prompt = "\n\n".join(paragraphs)
        if not description or len(prompt) > bench.options.max_prompt_chars:
            cause, detail = "its description is empty or too long", ""
        elif _gives_the_code_away(description, site) or not bench.refutes_the_echo(site, prompt):
            cause, detail = "its description holds its code", ""
        else:
            verdict = bench.score(bench.reward, bench.task, _reply(bench, prompt, attempt))
            if verdict.reason == "proved":
                solution = as_response(module.text)
                yield MinedTask(level=level, prompt=prompt, task=bench.task, solution=solution)
                return
            cause, detail = "a design written from its description differs", verdict.feedback
    raise Unusable(cause, detail)


def _reply(bench: Workbench, prompt: str, attempt: int) -> str:
    """The server's answer in a conversation of its own, without its reasoning."""
    options = bench.options
    assert options.server
    (reply,) = ask(
        options.server,
        [prompt],
        model=options.model,
        api_key=os.environ.get("OPENAI_API_KEY", "").strip() or None,
        temperature=0.6 if attempt else 0.0,
        max_tokens=options.server_max_tokens,
        seed=options.seed + attempt,
    )
    if isinstance(reply, PromptRefused):
        raise Unusable("the server refused to answer", str(reply))
    return answer_text(reply.text).strip() if reply.finish_reason == "stop" else ""


def _statements(site: Site) -> list[str]:
    """The lines of a body, without comments and spaces."""
    lines = without_comments(site.hole.text).split("\n")
    return [re.sub(r"\s+", "", line) for line in lines if line.strip()]


def _gives_the_code_away(description: str, site: Site) -> bool:
    logic = [line for line in _statements(site) if re.search(r"[=(]", line)]
    telling = [line for line in logic if len(line) >= _TELLING_CHARS and "=" in line]
    said = re.sub(r"\s+", "", description)
    if all(line in said for line in logic):
        return True
    return sum(line in said for line in telling) > len(telling) / 4
