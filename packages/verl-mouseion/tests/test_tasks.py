import json
import re
from itertools import islice
from random import Random

import pytest

from magnon_verl.core.data.generate import generate
from magnon_verl.core.recipes import load_recipe
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.mouseion.edges import Edge
from magnon_verl.mouseion.rewards import LineageReward, LineageTask

reward = LineageReward()


def rows(count, seed=0, **options):
    made = generate("mouseion.lineage", train_size=count, test_size=2, seed=seed, options=options)
    return [row for _, row in made]


def prepare(row):
    return reward.prepare(LineageTask.model_validate(row.task))


@pytest.mark.parametrize("level", range(4))
def test_solutions_pass_and_wrong_answers_do_not(level):
    for row in rows(8, levels=level):
        prepared = prepare(row)
        assert reward.score(prepared, row.solution).status == "pass"
        assert row.solution.startswith(row.prefill or "")
        mutants = list(islice(reward.mutants(prepared, row.solution, Random(0)), 6))
        assert len(mutants) >= 5
        for wrong in (*reward.trivial_answers(prepared, row.solution), *mutants):
            verdict = reward.score(prepared, wrong.response)
            assert verdict.status == "fail", wrong.description
            assert verdict.reason != "syntax_error"


@pytest.mark.parametrize("level", [1, 2, 3])
def test_no_shortcut_earns_over_a_quarter(level):
    for row in rows(20, levels=level):
        prepared = prepare(row)
        shortcuts = list(reward.trivial_answers(prepared, row.solution))
        assert len(shortcuts) == 3
        assert max(reward.score(prepared, wrong.response).score for wrong in shortcuts) <= 0.25


def test_a_seed_decides_the_tasks():
    assert rows(5, seed=1) == rows(5, seed=1) != rows(5, seed=2)


def edges_in_log(prompt):
    """Reads a log by the rules that the prompt states, knowing nothing of the generator."""
    versions, attempts, edges = {}, {}, set()
    for line in prompt.split("```")[1].splitlines():
        process = re.search(r"pid-\d+", line)
        if found := re.search(r"(\w+) uploaded ([\w.]+)(?:.*version (\d+))?", line):
            versions[found[2]] = f"{found[2]}.v{found[3]}" if found[3] else found[2]
            edges.add(("attribution", versions[found[2]], found[1]))
        elif found := re.search(r"token to (\S+), acting for (\w+)", line):
            edges.add(("delegation", found[1], found[2]))
        elif found := re.search(r"started (\w+) attempt (\d) as (\S+), by ([\w-]+)", line):
            attempts[found[3]] = f"{found[1]}.{found[2]}"
            edges.add(("association", attempts[found[3]], found[4]))
        elif process and (found := re.search(r"read ([\w.]+)", line)):
            edges.add(("usage", attempts[process[0]], versions.get(found[1], found[1])))
        elif process and (found := re.search(r"wrote ([\w.]+)", line)):
            edges.add(("generation", found[1], attempts[process[0]]))
    return {Edge(kind, f"urn:run:{effect}", f"urn:run:{cause}") for kind, effect, cause in edges}


def test_the_log_tells_exactly_the_true_graph():
    made = [*rows(30), *rows(1, levels=3, steps=45)]
    for row in made:
        assert edges_in_log(row.prompt) == prepare(row).truth.edges
    logs = "".join(row.prompt for row in made)
    assert all(mess in logs for mess in ("attempt 2", "version 2", "would read", "stat "))


def test_the_recipe_weights_the_reward_with_format():
    recipe = load_recipe("grpo_provenance_reward_v1", {})
    row = rows(1)[0].model_copy(update={"reward": recipe.reward_weights})
    with Scorer(workers=1, cache=False, settings=recipe.reward_settings) as scorer:
        assert scorer.score(row.answered(row.solution)).score == 1


def test_real_documents_become_sound_tasks(cli, shared_data, tmp_path):
    for folder, count in (("provtoolbox/real", 4), ("cwlprov", 6)):
        tasks = tmp_path / f"{count}.jsonl"
        outcome = cli("data", "import", "prov", shared_data / "prov" / folder, "-o", tasks)
        assert (outcome.status, "unique-startTime" in outcome.err) == (0, folder == "cwlprov")
        imported = [json.loads(line) for line in tasks.read_text().splitlines()]
        assert len(imported) == count
        for row in imported:
            prepared = reward.prepare(LineageTask.model_validate(row["task"]))
            assert reward.score(prepared, row["solution"]).status == "pass"
            declarations = re.findall(r"prefix .*", row["solution"])
            assert all(declaration in row["prompt"] for declaration in declarations)
    assert cli("audit", tmp_path / "4.jsonl", "--workers", "1").status == 0


def test_the_importer_leaves_out_bad_files_and_takes_targets(cli, provn, tmp_path):
    (tmp_path / "good.provn").write_text(provn("wasDerivedFrom(c, b) wasDerivedFrom(b, a)"))
    (tmp_path / "cycle.provn").write_text(provn("wasDerivedFrom(a, a)"))
    tasks = tmp_path / "tasks.jsonl"
    assert "cycle.provn" in cli("data", "import", "prov", tmp_path, "-o", tasks).err
    assert json.loads(tasks.read_text())["task"]["targets"] == ["urn:x:c"]
    cli("data", "import", "prov", tmp_path / "good.provn", "targets=ex:b", "-o", tasks)
    assert json.loads(tasks.read_text())["task"]["targets"] == ["urn:x:b"]
    assert cli("data", "import", "prov", tmp_path / "cycle.provn", "-o", tasks).status == 2


def test_declaring_a_person_whom_the_log_names_is_not_false():
    for row in rows(6, levels="3"):
        prepared = reward.prepare(LineageTask.model_validate(row.task))
        named = re.findall(r"(?:told|denied|dry run by) (\w+)", row.prompt)
        for people, status in ((named, "pass"), (["nobody"], "fail")):
            agents = "".join(f"agent(ex:{person})\n" for person in people)
            answer = row.solution.replace("endDocument", f"{agents}endDocument")
            assert reward.score(prepared, answer).status == status
