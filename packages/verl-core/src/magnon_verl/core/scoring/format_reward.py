"""The `format` reward."""

from typing import Literal

from magnon_verl.core.protocol.answers import (
    REASONING_TAG,
    answer_text,
    code_blocks,
    strip_reasoning,
)
from magnon_verl.core.protocol.reward import Reward, Settings
from magnon_verl.core.protocol.rows import Task
from magnon_verl.core.protocol.verdict import Verdict


class FormatSettings(Settings):
    """What a well-formed response looks like."""

    answer: Literal["code_block", "answer_tag", "text"] = "code_block"
    """Where the answer must stand."""
    reasoning: Literal["optional", "required", "opened_by_prompt"] = "optional"
    """`opened_by_prompt` is for chat templates that end in `<think>`."""


class Format(Reward[Task, Task]):
    """Reasoning tags are balanced, and the answer is in a closed code block."""

    settings_type = FormatSettings
    settings: FormatSettings
    inline = True
    secondary = True

    def score(self, prepared: Task, response: str) -> Verdict:
        if self.settings.reasoning == "opened_by_prompt":
            response = f"<think>{response}"
        tags = [(tag[1], tag[2].lower()) for tag in REASONING_TAG.finditer(response)]
        if tags != [tag for _, name in tags[::2] for tag in (("", name), ("/", name))]:
            return Verdict.fail(
                "unbalanced_tags", "Close each reasoning tag, once, before going on."
            )
        if not tags and self.settings.reasoning == "required":
            return Verdict.fail("no_reasoning", "Reason inside <think></think> before answering.")
        if self.settings.answer == "code_block":
            blocks = code_blocks(response)
            if blocks and not blocks[-1].closed:
                return Verdict.fail("unclosed_block", "Close the code block with ```.")
            if not any(block.text.strip() for block in blocks):
                return Verdict.fail("no_answer", "Put the answer in a code block.")
        elif self.settings.answer == "answer_tag":
            text = strip_reasoning(response)
            if text.count("<answer>") != text.count("</answer>") or answer_text(text) == text:
                return Verdict.fail("no_answer", "Put the answer inside <answer></answer>.")
        if not answer_text(response).strip():
            return Verdict.fail("no_answer", "The answer is empty.")
        return Verdict.passed()
