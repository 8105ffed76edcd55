"""Asks a model behind an OpenAI-compatible chat server, such as vLLM's, for replies.

`ask` takes a list of prompts and needs no event loop. `ChatClient` is the asynchronous client
behind it. Importing this module does not import `openai`.
"""

from magnon_verl.core.chat.client import ChatClient, ask
from magnon_verl.core.chat.failures import ContextFull, PromptRefused
from magnon_verl.core.chat.replies import ChatReply

__all__ = ["ChatClient", "ChatReply", "ContextFull", "PromptRefused", "ask"]
