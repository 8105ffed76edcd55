"""Puts a verifier's feedback into a prompt that is already tokens."""

import re
from typing import Any

from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.protocol.rows import Message
from magnon_verl.core.recipes.algorithms import FEEDBACK, Composer
from magnon_verl.core.trainer.rollout.prompts import PromptEncoder

_MARK = "MAGNON0PROMPT"


class Hints:
    """The hint joins the last user message, so a prefill or an environment's opening stays."""

    def __init__(self, encoder: PromptEncoder, settings: Composer) -> None:
        self._encoder, self._settings = encoder, settings
        self._closing = encoder.render([Message(role="user", content=_MARK)]).partition(_MARK)[2]
        added: dict[int, Any] = encoder.tokenizer.added_tokens_decoder
        special = [re.escape(token.content) for token in added.values() if token.special]
        self._special = re.compile("|".join(special) or "(?!)")

    def prompt(self, prompt_ids: list[int], feedback: str) -> list[int]:
        """The teacher's prompt."""
        text = self._encoder.tokenizer.decode(prompt_ids, clean_up_tokenization_spaces=False)
        at = text.rfind(self._closing)
        if at < 0:
            raise InputError(
                "The composer adds its hint to a prompt's last user message, and cannot find the "
                f"end of one in {text[-200:]!r}. Set composer.alpha_sdpo=0."
            )
        hint = self._settings.hint.replace(FEEDBACK, self._bounded(feedback))
        return self._encoder.encode(f"{text[:at]}\n\n{hint}{text[at:]}")

    def _bounded(self, feedback: str) -> str:
        # Feedback quotes the answer, which must not be able to open a turn of its own.
        inert = self._special.sub(lambda found: f"{found[0][0]} {found[0][1:]}", feedback)
        return self._encoder.decode(
            self._encoder.encode(inert)[: self._settings.max_feedback_tokens]
        )
