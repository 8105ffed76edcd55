"""`compute_score`, called as stock VeRL's reward managers call it."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from pyarrow import parquet

from magnon_verl.core import InfrastructureError, InputError, TaskRow
from magnon_verl.core.bridges import verl
from magnon_verl.core.bridges.scorers import close_shared_scorers
from magnon_verl.core.bridges.verl import compute_score
from magnon_verl.core.machinery.readers.verl_rows import write_verl_parquet

OPTIONS = {"workers": 1, "cache": False}


@pytest.fixture
def exported(probe, tmp_path):
    """Makes the arguments of a call from a row that has been through `data export`."""

    def arguments(reward="probe.obey", **task):
        row = TaskRow(id="t", reward=reward, prompt="Go.", task=task)
        write_verl_parquet([("here", row)], tmp_path / "rows.parquet")
        (found,) = parquet.read_table(tmp_path / "rows.parquet").to_pylist()
        truth = found["reward_model"]["ground_truth"]
        return {k: found[k] for k in ("data_source", "extra_info")} | {"ground_truth": truth}

    yield arguments
    close_shared_scorers()


def test_every_kind_of_verdict_has_the_same_keys(exported):
    options = OPTIONS | {"timeout_s": 0.3}
    found = [
        compute_score(solution_str=text, **exported(), **options)
        for text in ("", "fail", "burn 60")
    ]
    found.append(compute_score(solution_str="", **exported(prepare="refuse"), **options))
    assert {tuple(result) for result in found} == {tuple(found[0])}
    assert [(r["status"], r["score"], r["acc"], r["timeout"], r["error"]) for r in found] == [
        ("pass", 1, 1, 0, 0),
        ("fail", 0, 0, 0, 0),
        ("timeout", 0, 0, 1, 0),
        ("error", 0, 0, 0, 1),
    ]


def test_weights_and_other_peoples_rows_are_scored(exported):
    weighted = exported({"probe.two_numbers": 0.8, "format": 0.2}, total=3)
    assert compute_score(solution_str="1 2", **weighted, **OPTIONS)["score"] == pytest.approx(0.8)
    assert compute_score("probe.two_numbers", "1 2", "3", **OPTIONS)["acc"] == 1
    with pytest.raises(InputError, match="no installed reward scores 'someone/else'"):
        compute_score("someone/else", "1 2", "3", **OPTIONS)


def test_threads_share_a_warm_worker_and_a_forked_child_gets_its_own(exported, tmp_path):
    log = tmp_path / "log"
    call = exported(log=str(log)) | OPTIONS

    def passes(executor):
        calls = [executor.submit(compute_score, solution_str=f"a{n}", **call) for n in range(8)]
        return all(each.result(120)["acc"] for each in calls)

    with ThreadPoolExecutor(8) as threads:
        assert passes(threads)
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            assert passes(child)
        assert passes(threads)
    workers = [line for line in log.read_text().splitlines() if line.startswith("score")]
    assert (len(set(workers)), workers[:8]) == (2, workers[16:])


def test_an_outage_raises_and_a_broken_task_does_so_only_on_request(exported, monkeypatch):
    monkeypatch.setattr(verl, "MAX_ERRORS_IN_A_ROW", 3)
    sound, broken = exported() | OPTIONS, exported("probe.two_numbers") | OPTIONS
    errors = [compute_score(solution_str="", **r)["error"] for r in [sound, broken, broken] * 2]
    assert errors == [0, 1, 1] * 2
    with pytest.raises(InfrastructureError, match="Errors in a row: 3"):
        compute_score(solution_str="", **broken)
    compute_score(solution_str="", **sound)
    with pytest.raises(InfrastructureError, match="total: Field required"):
        compute_score(solution_str="", on_error="raise", **broken)


def test_it_imports_no_trainer():
    code = "import sys, magnon_verl.core.bridges.verl; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"verl", "ray", "torch", "verifiers", "magnon_verl.core.trainer"} & set(loaded)
