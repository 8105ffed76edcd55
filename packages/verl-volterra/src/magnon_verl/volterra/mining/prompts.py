"""Puts a prompt and its solution together, in the same way for every kind of task."""

import re
import textwrap

from magnon_verl.core import Tags
from magnon_verl.volterra.mining.excerpt import excerpt, supplied
from magnon_verl.volterra.mining.module import Module
from magnon_verl.volterra.mining.sites import ASSIGNMENT, BLOCK, BODY, STATEMENT, Site
from magnon_verl.volterra.mining.workbench import MinedTask, Workbench
from magnon_verl.volterra.verilog.hole import as_response
from magnon_verl.volterra.verilog.names import names_from_outside
from magnon_verl.volterra.verilog.tokens import comments_in, names_in, without_comments

_CONTEXT_CHARS = {ASSIGNMENT: 1500, STATEMENT: 3000, BLOCK: 6000}


def site_task(
    bench: Workbench,
    site: Site,
    instruction: str,
    in_its_place: str,
    remark: str = "",
    tags: Tags | None = None,
) -> MinedTask | None:
    """The task of writing a site, shown with other text there. None if it breaks a limit.

    Args:
        bench: The module's workbench.
        site: What the answer takes the place of. For a body, the answer is the whole module.
        instruction: The prompt's first paragraph.
        in_its_place: What the prompt shows at the site.
        remark: A paragraph to follow the code.
        tags: Those that only this task has.
    """
    module, options = bench.module, bench.options
    answer = module.text if site.level == BODY else textwrap.dedent(site.hole.text)
    begun = {}
    if site.lead:
        value = " ".join(without_comments(module.parsed.spelling(site.node)).split())
        answer = f"{site.lead} {value};"
        if options.prefill:
            begun = {"prefill": f"```verilog\n{site.lead}", "stop": ";", "suffix": "\n```"}
    written = len(answer) - (len(site.lead) if begun else 0)
    if written > (options.max_answer_chars or written):
        return None
    if site.level == BODY:
        shown = "\n".join(filter(None, [module.comment, site.hole.filled(in_its_place)]))
        task = bench.task
    else:
        room = options.context_chars or _CONTEXT_CHARS[site.level]
        shown = excerpt(module, site, in_its_place, room)
        task = bench.task | {"hole": list(site.lines)}
    if len(site.lead.split()) > 2 and not begun:
        task |= {"hole_lead": site.lead}
    if _comments_give_away(site.hole.text, shown):
        return None
    given = surroundings(module, answer, shown, brief=site.level == ASSIGNMENT)
    paragraphs = [instruction, *given, as_response(shown), remark]
    prompt = "\n\n".join(filter(None, paragraphs))
    required = () if site.level == BODY else names_from_outside(site.hole, module.library)
    if len(prompt) > options.max_prompt_chars or set(required) - set(re.findall(r"[\w$]+", prompt)):
        return None
    return MinedTask(
        level=site.level,
        prompt=prompt,
        reward=bench.reward,
        task=task,
        solution=as_response(answer),
        tags=tags or {},
        **begun,
    )


def surroundings(module: Module, answer: str, shown: str, *, brief: bool = False) -> list[str]:
    """Paragraphs on what the judge supplies: definitions from the library, and parameters."""
    paragraphs = []
    if declarations := supplied(module, answer, brief=brief):
        paragraphs += ["These are supplied, so do not define them:", as_response(declarations)]
    named = set(names_in(f"{shown}\n{answer}"))
    values = [f"{name} = {value}" for name, value in module.parameters.items() if name in named]
    if values:
        paragraphs.append(f"It is checked with {', '.join(values)}.")
    return paragraphs


def _comments_give_away(answer: str, shown: str) -> bool:
    """Whether comments quote most of the lines to be written, as an old version left in one can."""
    code, said = ("".join(text.split()) for text in (without_comments(shown), comments_in(shown)))
    lines = ("".join(line.split()) for line in without_comments(answer).split("\n"))
    new = [line for line in lines if re.search(r"[=(]", line) and line not in code]
    return 2 * sum(_gist(line) in said for line in new) > len(new)


def _gist(line: str) -> str:
    """The value that a line assigns, if that is more than a name, or else the line."""
    assigned = re.search(r"(?<![=!>])=(?!=)([^;]*[^\w$';][^;]*);", line)
    return assigned[1] if assigned else line.removesuffix("begin").rstrip(";")
