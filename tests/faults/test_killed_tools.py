"""Every process that a reward starts is killed in turn, and no right answer suffers for it."""

import os
import signal
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
from faults.right_answers import ROWS, right_answer

from magnon_verl.core import Sample
from magnon_verl.core.machinery import registry
from magnon_verl.core.scoring.scorer import Scorer

VARIANTS = count(1)


def name_if_ours(pid):
    """The name of a live process that this one has started by way of a worker and its keeper."""
    name, depth = None, 0
    while pid > 1 and pid != os.getpid():
        head, _, tail = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")
        name = name or head.partition("(")[2]
        pid, depth = int(tail.split()[1]), depth + 1
    return name if pid == os.getpid() and depth > 2 else None


@contextmanager
def killing(wanted, most, number=signal.SIGKILL, warm_too=False):
    """Kill up to `most` processes with a wanted name, by default new ones. Gives their names."""
    met, done = [], threading.Event()
    settled = set() if warm_too else set(os.listdir("/proc"))

    def hunt():
        left = most
        while not done.is_set():
            time.sleep(0.001)
            for pid in filter(str.isdigit, set(os.listdir("/proc")) - settled):
                with suppress(OSError):
                    name = name_if_ours(int(pid))
                    if name is None:
                        settled.add(pid)
                    elif wanted(name):
                        met.append(name)
                        if left:
                            os.kill(int(pid), number)
                            settled.add(pid)
                            left -= 1

    hunter = threading.Thread(target=hunt)
    hunter.start()
    try:
        yield met
    finally:
        done.set()
        hunter.join()


@pytest.fixture
def scorer(tmp_path, monkeypatch):
    monkeypatch.setattr("magnon_verl.core.scoring.cache.cache_folder", lambda: tmp_path)
    with Scorer(workers=1) as scorer:
        yield scorer


def test_every_reward_with_a_native_tool_is_covered():
    with_tools = {name for name in registry.names("rewards") if registry.get_reward(name).tools}
    assert with_tools <= ROWS.keys()


@pytest.mark.parametrize("reward", ROWS)
def test_one_kill_of_any_process_costs_nothing(scorer, reward):
    with killing(bool, most=0) as names:
        expected = scorer.score(right_answer(reward))
    assert expected.status == "pass", expected
    assert names
    for name in sorted(set(names)):
        with killing(name.__eq__, most=1) as met:
            verdicts = [scorer.score(right_answer(reward))]
        if not met:  # it is kept warm, or runs only while a task is prepared
            with killing(name.__eq__, most=1, warm_too=True):
                verdicts.append(scorer.score(right_answer(reward, next(VARIANTS))))
        for verdict in verdicts:
            assert (verdict.status, verdict.score) == ("pass", expected.score), (name, verdict)


@pytest.mark.parametrize(
    ("reward", "backend"),
    [
        *((reward, "bubblewrap") for reward in ROWS),
        *((reward, "landlock") for reward in ("envs.code", "volterra.testbench")),
    ],
)
def test_kills_without_end_give_an_error_that_is_not_kept(scorer, monkeypatch, reward, backend):
    monkeypatch.setenv("MAGNON_VERL_SANDBOX", backend)
    for variant in range(20):  # a quick process can escape
        sample = right_answer(reward, variant)
        with killing(lambda name: name != "bwrap", most=999, warm_too=True):
            verdict = scorer.score(sample)
        if verdict.status != "pass":
            break
    assert verdict.status == "error", verdict
    assert scorer.score(sample).status == "pass"


@pytest.mark.parametrize("reward", ["volterra.cocotb", "volterra.testbench", "envs.code"])
def test_a_request_to_terminate_fails_no_answer(scorer, reward):
    assert scorer.score(right_answer(reward)).status == "pass"
    with killing(bool, most=999, number=signal.SIGTERM) as names:
        verdicts = [scorer.score(right_answer(reward)) for _ in range(3)]
    assert names
    assert {verdict.status for verdict in verdicts} <= {"pass", "error"}


SELF_INFLICTED = [
    "os.kill(os.getpid(), 9)",
    "signal.raise_signal(9)",
    "signal.pthread_sigmask(signal.SIG_UNBLOCK, [15]); signal.raise_signal(15)",
    "os._exit(137)",
    "print('Killed', file=sys.stderr); os._exit(1)",
    "signal.setitimer(signal.ITIMER_PROF, 0); resource.setrlimit(resource.RLIMIT_CPU, (1, 1))\n"
    "while True: pass",
    "os.closerange(3, 99); time.sleep(0.3)",
    "r, w = os.pipe(); fcntl.fcntl(r, fcntl.F_SETOWN, os.getpid()); fcntl.fcntl(r, 10, 9)\n"
    "fcntl.fcntl(r, fcntl.F_SETFL, os.O_ASYNC); os.write(w, b'x')",
]


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_an_answer_cannot_pass_its_own_death_off_as_the_machines(monkeypatch, backend):
    monkeypatch.setenv("MAGNON_VERL_SANDBOX", backend)
    imports = "import fcntl, os, resource, signal, sys, time"
    with Scorer(workers=1, cache=False, timeout_s=1.2) as scorer:
        for code in SELF_INFLICTED:
            response = f"```python\n{imports}\n{code}\ndef total(n): return 0\n```"
            task = ROWS["envs.code"][0]
            verdict = scorer.score(Sample(id="a", reward="envs.code", task=task, response=response))
            assert verdict.status in ("fail", "timeout"), (code, verdict)
