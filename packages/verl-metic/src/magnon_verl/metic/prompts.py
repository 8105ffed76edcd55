"""How a function is put to a model."""

from magnon_verl.metic.task import AsmTask

_SYNTAXES = {"att": "AT&T", "intel": "Intel"}


def prompt_for(task: AsmTask, syntax: str) -> str:
    """The source, and what the task assumes about its pointers beyond what the source says."""
    name = task.function
    sentences = [
        f"Translate the C function `{name}` into x86-64 assembly for the GNU assembler, in "
        f"{_SYNTAXES[syntax]} syntax. Keep the System V ABI, be right for every input, and call "
        "nothing.",
        *(f"`{pointer}` points to {length} elements." for pointer, length in task.buffers.items()),
        *["No buffers overlap."] * task.disjoint,
        f"Answer with one ```asm block that defines the label `{name}`.",
    ]
    return f"{' '.join(sentences)}\n\n```c\n{task.source}```"
