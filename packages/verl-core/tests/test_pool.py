"""Batches, cancelling, and workers that are killed."""

import os
import signal
import time
from concurrent.futures import wait
from contextlib import closing, suppress

import psutil
import pytest

from magnon_verl.core import Budget, InfrastructureError, Sample
from magnon_verl.core.machinery import faults
from magnon_verl.core.machinery.pool import Pool
from magnon_verl.core.machinery.supervisor import Worker, WorkerDied
from magnon_verl.core.scoring.scorer import Scorer


def obey(order, **task):
    return Sample(id="a", reward="probe.obey", task=task, response=order)


def submit_all(pool, codes):
    return [pool.submit(eval, code, lane="a", budget=Budget()) for code in codes]


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that is sent."""
    sizes, call_batch = [], Worker.call_batch

    def counting(worker, batch, *rest):
        sizes.append(len(batch))
        return call_batch(worker, batch, *rest)

    monkeypatch.setattr(Worker, "call_batch", counting)
    return sizes


def test_calls_in_batches_get_their_own_results_large_or_small(batches):
    sizes = [10**6 if n % 97 == 0 else n for n in range(600)]
    with closing(Pool(2)) as pool:
        futures = submit_all(pool, [f"bytes({size})" for size in sizes])
        assert [len(future.result()) for future in futures] == sizes
        assert pool.backlog() == {"a": 0}
    assert max(batches) > 8


def test_a_call_that_ends_its_worker_costs_no_other_of_its_batch(batches):
    codes = [str(n) for n in range(300)]
    codes[100], codes[150] = "__import__('os')._exit(3)", "1 / 0"
    with closing(Pool(1)) as pool:
        futures = submit_all(pool, codes)
        wait(futures)
    assert isinstance(futures[100].exception(), WorkerDied)
    assert "ZeroDivisionError" in str(futures[150].exception())
    others = set(range(300)) - {100, 150}
    assert all(futures[n].result() == n for n in others)
    assert max(batches) > 8


def test_a_stuck_call_holds_up_no_other_of_its_batch(probe, tmp_path, batches):
    gate, log = tmp_path / "gate", tmp_path / "log"
    log.touch()
    orders = [f"pass {n}" for n in range(600)]
    orders[300] = f"await {gate}"
    with Scorer(workers=2, cache=False) as scorer:
        futures = [scorer.submit(obey(order, log=str(log))) for order in orders]
        stuck = futures.pop(300)
        assert not wait(futures, timeout=120).not_done
        assert not stuck.done()
        gate.touch()
        assert stuck.result().status == "pass"
    assert log.read_text().count("score") == 600
    assert max(batches) > 8


def test_cancelling_drops_a_queued_answer_unless_another_caller_wants_it(probe, tmp_path):
    gate, log = tmp_path / "gate", tmp_path / "log"
    orders = [f"await {gate}", "pass 1", "pass 2", "pass 2", "pass 3"]
    log.touch()
    with Scorer(workers=1, cache=False) as scorer:
        futures = [scorer.submit(obey(order, log=str(log))) for order in orders]
        assert futures[1].cancel()
        assert futures[2].cancel()
        gate.touch()
        assert [futures[n].result().status for n in (0, 3, 4)] == ["pass"] * 3
    assert log.read_text().count("score") == 3


@pytest.mark.parametrize("victim", ["worker", "keeper"])
@pytest.mark.parametrize(("kills", "status"), [(2, "pass"), (3, "error")])
def test_a_worker_that_is_killed_from_outside_fails_no_answer(
    probe, tmp_path, eventually, victim, kills, status
):
    gate, log = tmp_path / "gate", tmp_path / "log"
    log.touch()
    with Scorer(workers=1, cache=False) as scorer:
        future = scorer.submit(obey(f"await {gate}", log=str(log)))
        for kill in range(1, kills + 1):
            eventually(lambda kill=kill: log.read_text().count("score") == kill)
            worker = psutil.Process(int(eventually(lambda: log.read_text().split()[-1])))
            (worker if victim == "worker" else worker.parent()).kill()
            with suppress(psutil.NoSuchProcess):
                eventually(lambda worker=worker: worker.status() == psutil.STATUS_ZOMBIE)
        gate.touch()
        assert future.result().status == status


def test_a_pause_of_the_whole_worker_is_not_the_answers_waiting(
    probe, tmp_path, eventually, monkeypatch
):
    monkeypatch.setattr(Budget, "wall_s", 2.5)
    gate, log = tmp_path / "gate", tmp_path / "log"
    log.touch()
    with Scorer(workers=1, cache=False) as scorer:
        future = scorer.submit(obey(f"await {gate}", log=str(log)))
        eventually(lambda: "score" in log.read_text())
        time.sleep(0.2)
        group = os.getpgid(int(log.read_text().split()[-1]))
        os.killpg(group, signal.SIGSTOP)
        time.sleep(3)
        os.killpg(group, signal.SIGCONT)
        time.sleep(0.2)
        gate.touch()
        assert future.result().status == "pass"
    assert log.read_text().count("score") == 1


def test_a_fault_voids_an_attempt_even_if_the_reward_swallows_it():
    results = iter(["spoilt", "spoilt", "sound"])

    def verify():
        result = next(results, "spoilt")
        if result == "spoilt":
            faults.report("It was killed.", "killed")
        return result

    assert faults.undisturbed(verify, lambda _: True) == faults.Attempt("sound")
    with pytest.raises(InfrastructureError, match="It was killed"):
        faults.undisturbed(verify, lambda _: True)


def test_a_doubt_gets_one_more_attempt_and_is_never_an_error():
    attempts = []

    def verify():
        faults.suspect("Perhaps.")
        attempts.append("fail")
        return "fail"

    assert faults.undisturbed(verify, lambda _: False) == faults.Attempt("fail", "Perhaps.")
    assert len(attempts) == 2


def test_verdicts_of_an_earlier_generation_are_not_used(probe, empty_cache, tmp_path, monkeypatch):
    log = tmp_path / "log"
    log.touch()
    for generation in (1, 2, 2):
        monkeypatch.setattr("magnon_verl.core.scoring.cache._GENERATION", generation)
        with Scorer(workers=1) as scorer:
            scorer.score(obey("fail", log=str(log)))
    assert log.read_text().count("score") == 2


def test_tasks_that_are_equal_only_in_python_get_plans_of_their_own(probe):
    with Scorer(workers=1, cache=False) as scorer:
        plans = [scorer.plan(obey("", value=value)) for value in (1, True, 1.0, 1)]
    assert len({plan.lead.case for plan in plans}) == 3
