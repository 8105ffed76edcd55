import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from magnon_verl.core import Message, TaskRow
from magnon_verl.core.episodes.live import Episodes
from magnon_verl.core.machinery import registry
from magnon_verl.core.scoring.scorer import Scorer

ENTRY_POINTS = """
[magnon_verl.rewards]
toy.mentions = probe_envs:mentions
[magnon_verl.envs]
toy.guess = probe_envs:Guess
toy.obey = probe_envs:Obey
toy.lock = probe_envs:Lock
other.lock = probe_envs:ListedLock
toy.ring = probe_envs:Ring
toy.toolbox = probe_envs:Tools
toy.countdown = probe_envs:Countdown
"""


@pytest.fixture(scope="module", autouse=True)
def toys(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    shutil.copy(Path(__file__).with_name("probe_envs.py"), site)
    (info := site / "probe_envs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: probe-envs\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        registry._entry_points.cache_clear()
        yield
    registry._entry_points.cache_clear()


@pytest.fixture(scope="module")
def scorer(toys):
    quick = {"timeout_s": 0.5}
    settings = {"toy.obey": quick, "toy.mentions": quick}
    with Scorer(workers=1, cache=False, settings=settings) as scorer:
        yield scorer


@pytest.fixture(scope="module")
def episodes(scorer):
    with Episodes(scorer) as episodes:
        yield episodes


@pytest.fixture
def row():
    return lambda env, **task: TaskRow(id="t", env=env, prompt="Go.", task=task)


@dataclass(frozen=True)
class ScriptedChat:
    write: object
    messages: tuple

    async def speak(self, form):
        text = self.write(self.messages)
        return None if text is None else (form.complete(text, False), self.said(text))

    def said(self, text):
        return self.told(Message(role="assistant", content=text))

    def told(self, message):
        return replace(self, messages=(*self.messages, message))


@pytest.fixture
def policy():
    """Makes a policy of a function from messages to text, or None when out of room."""
    return lambda write: lambda messages: ScriptedChat(write, tuple(messages))
