import json
from random import Random

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from magnon_verl.core import TaskError, TaskRow
from magnon_verl.mouseion.edges import KINDS, Edge, write_provn
from magnon_verl.mouseion.rewards import LineageReward, LineageTask

TRUE = [
    "wasGeneratedBy(ex:chart, ex:plot, -)",
    "wasAssociatedWith(ex:plot, ex:bot, -)",
    "actedOnBehalfOf(ex:bot, ex:ada)",
    "used(ex:plot, ex:table, -)",
    "wasGeneratedBy(ex:table, ex:clean, -)",
    "used(ex:clean, ex:raw, -)",
    "wasDerivedFrom(ex:table, ex:raw)",
    "specializationOf(ex:raw, ex:survey)",
    "specializationOf(ex:survey, ex:census)",
    "wasAttributedTo(ex:census, ex:ada)",
]
ASIDE = "used(ex:backup, ex:raw, -)"
reward = LineageReward()


@pytest.fixture
def task(provn):
    return {"reference": provn("\n".join([*TRUE, ASIDE])), "targets": ["ex:chart"]}


@pytest.fixture
def judge(scorer, task, provn):
    row = TaskRow(id="chart", reward="mouseion.lineage", task=task)

    def score(answer):
        text = answer if isinstance(answer, str) else f"```provn\n{provn(' '.join(answer))}\n```"
        return scorer.score(row.answered(text))

    return score


@pytest.mark.parametrize(
    "answer",
    [
        TRUE,
        TRUE[::-1] + TRUE,
        [*TRUE, ASIDE],
        [*TRUE, 'entity(ex:raw, [prov:label="raw"])', "activity(ex:plot)"],
        [*TRUE, "wasInformedBy(ex:plot, ex:clean)", "wasInfluencedBy(ex:plot, ex:clean)"],
        [*TRUE, "specializationOf(ex:raw, ex:census)", "wasInfluencedBy(ex:chart, ex:plot)"],
        [*TRUE[:4], "wasDerivedFrom(ex:table, ex:raw, ex:clean, -, -)", *TRUE[7:]],
        [*TRUE, "alternateOf(ex:census, ex:raw)", "alternateOf(ex:chart, ex:chart)"],
        [*TRUE[:5], "bundle ex:b", *TRUE[5:], "endBundle"],
        [line.replace("ex:", "") for line in TRUE],
    ],
)
def test_equivalent_forms_pass(judge, answer):
    verdict = judge(answer)
    assert (verdict.status, verdict.score) == ("pass", 1)


def test_any_format_passes_with_or_without_a_fence(judge, provn, every_format):
    for language, text in every_format(provn(" ".join(TRUE))).items():
        assert judge(f"<think>hm</think>Here:\n```{language}\n{text}\n```").status == "pass"
        assert judge(text).status == "pass"


@pytest.mark.parametrize(
    ("answer", "reason", "score"),
    [
        ("", "no_answer", 0),
        ("The chart came from the table.", "syntax_error", 0),
        ([], "incomplete_lineage", 0),
        ([*TRUE, "wasDerivedFrom(ex:raw, ex:table)"], "invalid_provenance", (10 / 12) ** 2),
        ([*TRUE[:5], "used(ex:clean, ex:raw)", *TRUE[6:]], "syntax_error", (10 / 11) ** 2),
        ([f"{line};" for line in TRUE[:5]], "syntax_error", (5 / 6) ** 2 / 2),
        (TRUE[1:], "incomplete_lineage", 9 / 10),
        (TRUE[:1], "incomplete_lineage", 1 / 10),
        (TRUE[:-1], "incomplete_lineage", 9 / 10),
        ([*TRUE, "wasDerivedFrom(ex:chart, ex:raw)"], "false_lineage", (10 / 11) ** 2),
        ([*TRUE, "alternateOf(ex:chart, ex:raw)"], "false_lineage", (10 / 11) ** 2),
        ([*TRUE, *(f"entity(ex:pad{i})" for i in range(90))], "false_lineage", (10 / 100) ** 2),
    ],
)
def test_wrong_answers_fail_with_their_share(judge, answer, reason, score):
    verdict = judge(answer)
    assert (verdict.status, verdict.reason) == ("fail", reason)
    assert verdict.score == pytest.approx(score)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("ex:chart, ex:plot, -", "ex:chart, ex:plotting, -"),
        ("used(ex:plot, ex:table", "used(ex:table, ex:plot"),
        ("ex:table, -)", "ex:table, -"),
        ("endDocument", ""),
        ("prefix ex <urn:x:>", ""),
    ],
)
def test_one_slip_outscores_a_single_link(judge, provn, old, new):
    whole = provn("\n".join(TRUE))
    assert old in whole
    verdict = judge(f"```provn\n{whole.replace(old, new)}\n```")
    assert verdict.status == "fail"
    assert verdict.score > 3 * judge(TRUE[:1]).score


def test_the_last_document_is_the_answer_whatever_its_fence_says(judge, provn):
    right, wrong = (f"```prolog\n{provn(' '.join(lines))}\n```\n" for lines in (TRUE, TRUE[1:]))
    assert judge(f"{wrong}No:\n{right}In short:\n```text\nraw -> chart\n```").status == "pass"
    assert judge(right + wrong).status == "fail"


def test_the_right_names_in_another_namespace_earn_nothing(judge, provn):
    assert judge(provn(" ".join(TRUE)).replace("urn:x:", "urn:y:")).score == 0


def test_feedback_names_the_kind_of_gap_and_no_node(judge):
    feedback = judge([line for line in TRUE if "ex:table, -" not in line]).feedback
    assert "usage (1)" in feedback
    assert not any(name in feedback for name in ("plot", "table", "ex:", "urn:"))


def test_each_target_counts_equally(provn):
    reference = provn(" ".join([*TRUE, "wasAttributedTo(ex:memo, ex:ada)"]))
    prepared = reward.prepare(LineageTask(reference=reference, targets=("chart", "urn:x:memo")))
    verdict = reward.score(prepared, provn("wasAttributedTo(ex:memo, ex:ada)"))
    assert verdict.components == {"completeness": 0.5, "precision": 1, "recall": 0.5}


def test_the_reference_may_be_a_json_object(provn, every_format):
    text = provn(" ".join(TRUE))
    task = LineageTask(reference=json.loads(every_format(text)["json"]), targets=("ex:chart",))
    assert reward.score(reward.prepare(task), text).status == "pass"


@pytest.mark.parametrize(
    ("body", "target", "cause"),
    [
        ("entity(", "e", "PROV-N"),
        ("wasDerivedFrom(e, e)", "e", "not valid"),
        ("wasDerivedFrom(e, f)", "g", "no entity"),
        ("wasDerivedFrom(e, f)", "f", "no lineage"),
    ],
)
def test_a_broken_task_is_refused(provn, body, target, cause):
    with pytest.raises(TaskError, match=cause):
        reward.prepare(LineageTask(reference=provn(body), targets=(target,)))


def test_all_pairs_earn_next_to_nothing_on_the_provenance_challenge(shared_data):
    text = (shared_data / "prov/provtoolbox/real/pc1-full.provn").read_text()
    prepared = reward.prepare(LineageTask(reference=text, targets=("pc1:e28", "pc1:e29")))
    assert reward.score(prepared, text).status == "pass"
    entities = sorted(name for name in prepared.truth.names if "/pc1/e" in name)
    activities = sorted({e.effect for e in prepared.truth.edges if e.kind == "usage"})
    pairs = [Edge("usage", a, e) for a in activities for e in entities]
    pairs += [Edge("generation", e, a) for a in activities for e in entities]
    verdict = reward.score(prepared, write_provn(pairs, prepared.truth.prefixes))
    assert 0 < verdict.score < 0.002


def test_a_chain_50_000_deep_is_compared():
    from magnon_verl.mouseion.document import Document, Statement
    from magnon_verl.mouseion.lineage import Reference, TrueGraph

    chain = [Statement("specializationOf", None, (f"e{i + 1}", f"e{i}")) for i in range(50_000)]
    reference = Reference(TrueGraph(Document({None: chain}, {})), ["e50000"])
    cut = reference.required - {Edge("specialization", "e25000", "e24999")}
    assert reference.compare(cut, set()).completeness == 49_999 / 50_000


def names(letter, count):
    return st.sampled_from([f"urn:x:{letter}{i}" for i in range(count)])


E, A, G = names("e", 5), names("a", 3), names("g", 2)
ENDS = {
    "generation": (E, A),
    "usage": (A, E),
    "derivation": (E, E),
    "communication": (A, A),
    "association": (A, G),
    "plan": (A, E),
    "attribution": (E, G),
    "delegation": (G, G),
    "trigger": (A, E),
    "start": (A, A),
    "membership": (E, E),
    "specialization": (E, E),
    "influence": (E | A, E | A | G),
    "alternate": (E, E),
    "invalidation": (E, A),
    "end trigger": (A, E),
    "end": (A, A),
}
assert ENDS.keys() == KINDS.keys()
# Derivations and specializations all point one way, which keeps most documents valid.
an_edge = (
    st.sampled_from([*ENDS, *["generation", "usage", "specialization", "communication"] * 3])
    .flatmap(lambda kind: st.builds(Edge, st.just(kind), *ENDS[kind]))
    .filter(lambda e: e.kind not in ("derivation", "specialization") or e.effect < e.cause)
)


@st.composite
def cases(draw):
    """A prepared task, and an answer that mixes some of its edges with arbitrary ones."""
    spine = [Edge("generation", "urn:x:e0", "urn:x:a0"), Edge("usage", "urn:x:a0", "urn:x:e1")]
    truth = spine + draw(st.lists(an_edge, max_size=12))
    try:
        prepared = reward.prepare(LineageTask(reference=write(truth), targets=("ex:e0", "ex:a0")))
    except TaskError:
        assume(False)
    kept = [edge for edge in truth[1:] if draw(st.integers(0, 4)) < 4]
    return prepared, list(dict.fromkeys([spine[0], *kept, *draw(st.lists(an_edge, max_size=5))]))


def write(edges):
    return write_provn(edges, {"ex": "urn:x:"})


def valid_score(prepared, text):
    verdict = reward.score(prepared, text)
    assert verdict.reason != "syntax_error", verdict.feedback
    assume(verdict.reason != "invalid_provenance")
    return verdict.score


@given(cases())
def test_breaking_the_syntax_never_pays(case):
    prepared, answer = case
    broken = reward.score(prepared, write(answer).replace("endDocument", ""))
    assert broken.reason == "syntax_error"
    assert 0 < broken.score < valid_score(prepared, write(answer))


@given(cases())
def test_dropping_a_true_edge_never_raises_the_score(case):
    prepared, answer = case
    before = valid_score(prepared, write(answer))
    for edge in filter(prepared.truth.entails, answer):
        assert valid_score(prepared, write(e for e in answer if e != edge)) <= before


@given(cases(), st.lists(an_edge, min_size=3, max_size=6))
def test_adding_a_false_edge_never_raises_the_score(case, additions):
    prepared, answer = case
    before = valid_score(prepared, write(answer))
    for edge in additions:
        if not prepared.truth.entails(edge):
            after = valid_score(prepared, write([*answer, edge]))
            assert after <= before
            assert after < 1


@settings(max_examples=40)
@given(cases(), st.integers(0, 999))
def test_serialisation_does_not_change_the_score(every_format, case, seed):
    prepared, answer = case
    before = valid_score(prepared, write(answer))
    respelt = write_provn(Random(seed).sample(answer, len(answer)), {"other": "urn:"})
    for text in (respelt, *every_format(write(answer)).values()):
        assert reward.score(prepared, text).score == before


@given(cases())
def test_writing_out_what_an_answer_implies_does_not_change_the_score(case):
    prepared, answer = case
    implied = []
    for first in answer:
        if first.kind in ("generation", "usage", "derivation", "communication", "attribution"):
            implied.append(first._replace(kind="influence"))
        elif first.kind in ("alternate", "specialization"):
            implied.append(Edge("alternate", first.cause, first.effect))
        for second in (edge for edge in answer if edge.effect == first.cause):
            if (first.kind, second.kind) == ("usage", "generation"):
                implied.append(Edge("communication", first.effect, second.cause))
            elif first.kind == second.kind == "specialization":
                implied.append(Edge("specialization", first.effect, second.cause))
    # A required link that an answer gets only through false ones earns nothing until it is stated.
    implied = [edge for edge in implied if edge not in prepared.required]
    assert valid_score(prepared, write(answer + implied)) == valid_score(prepared, write(answer))
