"""The names that `magnon_verl.core` offers."""

from magnon_verl.core.machinery.near_copies import near_copies
from magnon_verl.core.machinery.registry import get_env
from magnon_verl.core.protocol.answers import (
    CodeBlock,
    answer_text,
    choose_block,
    code_blocks,
    final_answer,
    is_sketch,
    strip_reasoning,
)
from magnon_verl.core.protocol.data import Draft, Generator, GeneratorOptions, Importer
from magnon_verl.core.protocol.environment import EnvSettings, MultiTurnEnv, Reply, WrongEpisode
from magnon_verl.core.protocol.errors import (
    BudgetExceeded,
    InfrastructureError,
    InputError,
    MagnonError,
    TaskError,
    explain,
)
from magnon_verl.core.protocol.reward import Bounds, Budget, Reward, Settings, WrongAnswer, reward
from magnon_verl.core.protocol.rows import Message, Sample, Tags, Task, TaskRow
from magnon_verl.core.protocol.rubric import Rubric
from magnon_verl.core.protocol.tool_env import Function, ToolEnv
from magnon_verl.core.protocol.verdict import Status, Verdict
from magnon_verl.core.protocol.xml_parser import XMLParser

__all__ = [
    "Bounds",
    "Budget",
    "BudgetExceeded",
    "CodeBlock",
    "Draft",
    "EnvSettings",
    "Function",
    "Generator",
    "GeneratorOptions",
    "Importer",
    "InfrastructureError",
    "InputError",
    "MagnonError",
    "Message",
    "MultiTurnEnv",
    "Reply",
    "Reward",
    "Rubric",
    "Sample",
    "Settings",
    "Status",
    "Tags",
    "Task",
    "TaskError",
    "TaskRow",
    "ToolEnv",
    "Verdict",
    "WrongAnswer",
    "WrongEpisode",
    "XMLParser",
    "answer_text",
    "choose_block",
    "code_blocks",
    "explain",
    "final_answer",
    "get_env",
    "is_sketch",
    "near_copies",
    "reward",
    "strip_reasoning",
]
