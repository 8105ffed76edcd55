import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from magnon_verl.core import InfrastructureError, InputError, TaskRow
from magnon_verl.core.data.generate import generate
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.envs.search.retrieval import Index, Server, lookup, read_corpus
from magnon_verl.envs.search.task import SearchTask, exact_match


@pytest.mark.parametrize(
    ("gold", "response", "status"),
    [
        ("The Beatles", "<answer> beatles. </answer>", "pass"),
        ("Zo\u00eb's", "<answer>Zoes</answer>", "pass"),
        ("U.S.", "<answer>US</answer>", "pass"),
        (1000, "<answer>1,000</answer>", "pass"),
        ("Troms\u00f8", "<answer>The answer is \\boxed{_Tromso_}.</answer>", "pass"),
        ("Simon & Garfunkel", "<answer>Simon and Garfunkel</answer>", "pass"),
        ("Spider-Man", "<answer>Spiderman</answer>", "pass"),
        ("Spider-Man", "<answer>Spider man</answer>", "pass"),
        ("Oslo", "<answer>Bergen</answer> or <answer>Oslo</answer>", "fail"),
        ("3.0", "<answer>30</answer>", "fail"),
        ("3", "<answer>3.05</answer>", "fail"),
        ("Web 2.0", "<answer>Web 2</answer>", "fail"),
        ("1.5", "<answer>15</answer>", "fail"),
        ("-4", "<answer>4</answer>", "fail"),
        ("C++", "<answer>C</answer>", "fail"),
        ("Vitamin A", "<answer>Vitamin</answer>", "fail"),
        ("The", "<answer>?</answer>", "fail"),
        ("Oslo", "<answer>Oslo or Bergen</answer>", "fail"),
        ("Oslo", "<think><answer>Oslo</answer></think>", "fail"),
        ("Oslo", "Oslo", "fail"),
    ],
)
def test_an_answer_must_match_but_for_spelling_marks(gold, response, status):
    assert exact_match(SearchTask(answer=gold), response).status == status


@pytest.mark.parametrize("said", ["3.0", "3"])
def test_a_cell_that_loses_its_point_zero_still_takes_the_answer_as_written(tmp_path, said):
    (tmp_path / "tasks.csv").write_text("id,reward,task.answer\nusb,envs.search,3.0\n")
    ((_, row),) = read_tasks(tmp_path / "tasks.csv")
    assert exact_match(SearchTask(**row.task), f"<answer>{said}</answer>").status == "pass"


def test_each_search_of_a_solution_finds_the_next_name(play):
    for _, row in generate("envs.search", train_size=8, test_size=0):
        episode = play(row.env, row.task, *row.solution)
        for results, turn in zip(episode.messages[3::2], row.solution[1:], strict=True):
            name = turn.split(">")[1].split("<")[0]
            assert name in results.content
            assert name not in row.prompt
        copied = play(row.env, row.task, *row.solution[:-1], "See above.")
        assert copied.verdict.reason == "no_answer"


def test_a_corpus_is_a_table_or_a_folder_of_texts(tmp_path):
    (tmp_path / "otters.md").write_text("filler " * 150 + "They hold hands.")
    (table := tmp_path / "corpus.csv").write_text("Title,Text\nOwls,They hunt at night.\nNone,\n")
    index = Index([*read_corpus(tmp_path), *read_corpus(table)])
    assert lookup(index, "Hunt?", 3) == "[1] Owls: They hunt at night."
    assert lookup(index, "hands", 3).startswith("[1] otters: filler")
    for query in ("", "the", "zebra", "\ud800"):
        assert lookup(index, query, 3) == "Nothing was found."
    table.write_text("id,body\n1,word\n")
    with pytest.raises(InputError, match=r"corpus\.csv:2: text"):
        list(read_corpus(table))


def test_the_corpus_comes_from_the_settings(scorer, tmp_path):
    row = TaskRow(id="t", env="envs.search", task={"answer": "night"})
    assert "nothing to search" in scorer.check(row).result().feedback
    (corpus := tmp_path / "corpus.jsonl").write_text('{"contents": "Owls hunt at night."}')
    with Scorer(workers=1, cache=False, settings={"envs.search": {"corpus": str(corpus)}}) as own:
        turns = ("<search>owls</search>", "<answer>Night</answer>")
        assert own.score(row.answered(turns)).status == "pass"


class Retrieval(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        (query,) = request["queries"]
        hits = [{"document": {"id": 1, "contents": f"About {query}"}, "score": 1}] * request["topk"]
        self.send_response(500 if query == "poison" or self.server.down else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"result": [hits]}).encode())

    def log_message(self, *_):
        pass


def test_only_a_server_that_is_down_is_an_error():
    with HTTPServer(("127.0.0.1", 0), Retrieval) as http:
        http.down = False
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        server = Server(f"http://127.0.0.1:{http.server_port}/retrieve")
        assert lookup(server, "owls", 2) == "[1] About owls\n[2] About owls"
        assert lookup(server, "poison", 2) == "Nothing was found."
        http.down = True
        with pytest.raises(InfrastructureError, match="status 500"):
            lookup(server, "owls", 2)
        http.shutdown()


@pytest.mark.parametrize(
    ("gold", "answer", "same"),
    [
        (".25", "25", False),
        (".25", "0.25", True),
        ("-.5", ".5", False),
        ("\u221217", "17", False),
        ("\u201317", "-17", True),
        ("-40", "\u221240", True),
        ("17", "\u201417", False),
        ("-40", "minus 40", True),
        ("-$5", "$5", False),
        ("10\u00b2", "102", False),
        ("1\u00bd", "1 1/2", True),
        ("1/2", "1-2", False),
        ("1914\u20131918", "1914-1918", True),
        ("No.5", "no 5", True),
    ],
)
def test_the_marks_that_make_a_number_count(scorer, gold, answer, same):
    row = TaskRow(id="t", reward="envs.search", task={"answer": gold})
    assert (scorer.score(row.answered(f"<answer>{answer}</answer>")).status == "pass") == same
