"""One run against a weak testbench, with all that watches and steers it, and then its resume."""

import json
from itertools import groupby
from types import SimpleNamespace

import pytest

from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.recipes import Recipe
from magnon_verl.core.runs import RunDirectory
from magnon_verl.core.runs.directory import rechecks
from magnon_verl.core.trainer.rollout.curriculum import Curriculum

pytestmark = pytest.mark.training

HEAD = "module gate(input a, input b, output y);\n  assign y = a"
# It tries only equal inputs, on which AND and OR agree.
WEAK_TESTBENCH = """
module tb;
  reg a, b; wire y; integer errors = 0;
  gate dut(.a(a), .b(b), .y(y));
  initial begin
    a = 0; b = 0; #1 if (y !== 0) errors = errors + 1;
    a = 1; b = 1; #1 if (y !== 1) errors = errors + 1;
    if (errors == 0) $display("PASS");
  end
endmodule
"""
FIRST_STEPS, LAST_STEP, PROMPTS, SAMPLES = 3, 5, 3, 4


def design(operator):
    return f"{HEAD} {operator} b;\nendmodule"


def write_tasks(file, wanted, solved_with=None):
    """A task for each id and operator. `solved_with` gives every task that solution instead."""
    rows = [
        {
            "id": id,
            "reward": "volterra.testbench",
            "prompt": f"Design {id}.",
            "prefill": HEAD,
            "solution": design(solved_with or operator),
            "tags": {"family": {"&": "and", "|": "or"}[operator]},
            "task": {"top": "gate", "testbench": WEAK_TESTBENCH, "pass_pattern": "PASS"}
            | {"reference": design(operator), "check_reference": False},
        }
        for id, operator in wanted.items()
    ]
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(file)


@pytest.fixture(scope="module")
def story(training, tmp_path_factory, closed_network):
    """The model has learned to write OR, whatever it is asked for."""
    folder = tmp_path_factory.mktemp("weak")
    wanted = {f"gate{number}": "&|"[number % 2] for number in range(6)}
    recipe = folder / "weak.yaml"
    recipe.write_text("base_model: unused\n")
    launch = training(
        recipe,
        {
            "dataset.path": write_tasks(folder / "taught.jsonl", wanted, solved_with="|"),
            "dataset.test_path": write_tasks(folder / "test.jsonl", {"new0": "&", "new1": "|"}),
            "training.prompts_per_step": PROMPTS,
            "training.max_steps": FIRST_STEPS,
            "training.validate_every": 1,
            "training.keep_checkpoints": 1,
            "validation.samples": SAMPLES,
            "validation.sets.bench": write_tasks(folder / "bench.jsonl", {"gate0": "&"}),
            "validation.select_by": "bench",
            "validation.patience": LAST_STEP,
            "validation.min_improvement": 0.999,
            "curriculum.enabled": True,
            "recheck.per_step": 6,
            "recheck.reward": "volterra.equiv",
        },
    )
    launch.overrides["dataset.path"] = write_tasks(folder / "train.jsonl", wanted)
    first = launch.run()
    assert first.returncode == 0, launch.explain(first)
    resumed = launch.run({"training.max_steps": 50})
    assert resumed.returncode == 0, launch.explain(resumed)
    return SimpleNamespace(
        launch=launch, run=RunDirectory(launch.directory), first=first, resumed=resumed
    )


def test_the_stricter_judge_overturns_exactly_the_wrong_designs(story):
    findings = list(rechecks(story.run.path)["training"])
    assert {finding.step for finding in findings} > {1, LAST_STEP}
    for finding in findings:
        wants_and = int(finding.task_id[-1]) % 2 == 0
        assert finding.status == ("fail" if wants_and else "pass"), finding
    assert {finding.status for finding in findings} == {"pass", "fail"}


def test_the_report_flags_the_weak_testbench(story, cli):
    assert cli("report", story.run.path).status == 0
    page = (story.run.path / "report.html").read_text()
    assert "A stricter judge fails answers that were paid" in page
    for chart in ("Passes overturned", "Validation pass@k", "place in the curriculum", "Entropy"):
        assert chart in page


def test_the_same_check_runs_on_the_finished_run(story, cli):
    done = cli("recheck", story.run.path, "--limit", 0, "--json", "--workers", 1)
    (found,) = done.lines
    paid = [sample for sample in story.run.samples() if sample.status == "pass"]
    wrong = [sample for sample in paid if int(sample.task_id[-1]) % 2 == 0]
    assert (done.status, found["passes"], found["overturned"]) == (1, len(paid), len(wrong))


def test_each_set_is_sampled_and_reported_by_tag(story):
    summary = story.run.summary()
    for split, tasks in (("test", 2), ("bench", 1)):
        assert [entry.step for entry in summary.history(split)] == list(range(LAST_STEP + 1))
        answers = list(story.run.validation_samples(split))
        assert len(answers) == (LAST_STEP + 1) * tasks * SAMPLES
        assert len({answer.response for answer in answers if answer.step == 0}) > 1
    last = summary.sets["bench"][-1]
    assert last.pass_at_k[1] == last.pass_rate <= last.pass_at_k[SAMPLES]
    assert summary.validation[-1].by_tag["family"].keys() == {"and", "or"}
    assert "Pass rate on bench after 5 steps" in story.resumed.stdout
    assert "by family: and: " in story.resumed.stdout
    assert "validation set bench have the prompt of a training task" in story.first.stderr


def test_a_stalled_run_stops_with_its_model_and_stays_stopped(story):
    summary = story.run.summary()
    assert (summary.status, summary.steps) == ("succeeded", LAST_STEP)
    assert f"global_step_{LAST_STEP}" in str(summary.model)
    assert "Stopped early. The pass rate on bench" in story.resumed.stdout
    again = story.launch.run({"training.max_steps": 50})
    assert (again.returncode, story.run.info().attempt) == (0, 2)


def test_two_steps_of_the_run_can_be_compared(story, cli):
    (found,) = cli("compare", story.run.path, "--split", "bench", "--json").lines
    first, *_, last = story.run.summary().sets["bench"]
    assert found["difference"] == pytest.approx(last.pass_rate - first.pass_rate)
    assert found["caveats"] == []


def test_the_curriculum_chose_every_step_as_if_it_had_never_been_interrupted(story):
    recipe = Recipe.model_validate(story.run.info().recipe)
    rows = [row for _, row in read_tasks(story.run.tasks_file("train"))]
    curriculum = Curriculum(rows, recipe.curriculum, recipe.training.seed)
    for step, samples in groupby(story.run.samples(), lambda sample: sample.step):
        groups = [list(group) for _, group in groupby(samples, lambda sample: sample.group)]
        expected = sorted(rows[curriculum.draw()].id for _ in range(PROMPTS))
        assert [group[0].task_id for group in groups] == expected, step
        curriculum.observe(step, groups)
    assert step == LAST_STEP


def test_entropy_mismatch_and_clipping_are_logged(story):
    for record in story.run.metrics():
        assert 0 < record.metrics["policy/entropy"] < 8
        # On one CPU the policy itself samples, and a step makes one update.
        assert record.metrics["policy/sampler_kl"] < 1e-3
        assert record.metrics["policy/clipped_share"] == 0
