import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import Sample, TaskError
from magnon_verl.core.machinery.readers import read_tasks
from magnon_verl.envs.calculator import calculator
from magnon_verl.envs.maths.grading import grade, read_gold

CASES = [json.loads(line) for line in Path(__file__).with_name("answers.jsonl").open()]


def passes(gold, response):
    return grade(read_gold(gold), response).status == "pass"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_labelled_cases_are_right_from_a_worker_thread(scorer, case):
    with ThreadPoolExecutor(1) as thread:
        status = thread.submit(scorer.score, Sample.model_validate(case)).result().status
    assert status in (["pass"] if case["expect"] == "pass" else ["fail", "timeout"])


SAME = [
    ("1.5", r"\frac{2(3)}{4}"), ("6", "(2)3"), ("6", r"3\sqrt{4}"), ("20", r"2\binom{5}{2}"),
    ("1", r"\frac{1}{2}(2)"), ("6", r"\sqrt{4}\sqrt{9}"), ("12", "2^2(3)"), ("12", "2^{2}(3)"),
    (r"-\frac{5}{2}", r"-2\frac{1}{2}"), (r"\frac{\pi}{2}", "pi/2"), (r"\$32,\!348", "32348"),
    (r"\frac{1}{6}", r"\frac{1}{2}\frac{1}{3}"), (r"x \in [-2,7]", "[-2, 7]"), (".35", "7/20"),
    (r"\left( 3, \frac{\pi}{2} \right)", r"(3,\frac\pi2)"), ("p - q", "-q+p"), ("6 - 5i", "-5i+6"),
    (r"\cot x", r"\frac{\cos x}{\sin x}"), (r"\frac 59", "5/9"), ("-2,1", r"\{1,-2\}"),
    (r"5.4 \text{ cents}", "5.4"), ("(100,200)", "(100, 200)"), ("1,2,300", "300, 2, 1"),
    ("1000", "1,000"), ("1000000", "1 000 000"), ("1000", "1{,}000"), ("18", r"\$18.00"),
    ("18", r"18 \text{ dollars}"), ("18", "18 eggs"), ("5", "5 m"), (r"5\text{ cm}^2", "5"),
    ("-3", "\u22123"), ("50", r"50\%"), ("0.5", r"50\%"), (r"12.5\%", r"\frac18"),
    (r"30^\circ", "30 degrees"), ("2500000", "2.5 million"), ("0.00001", "1e-5"),
    (r"\frac{1}{2}", "0.5"), (r"\dfrac{3}{2}", "1 1/2"), (r"\frac{5}{2}", r"2\frac{1}{2}"),
    ("1/3", r"0.\overline{3}"), ("1/3", "0.333333"), ("2/3", "0.666667"), ("2/3", "0.666666"),
    ("0.3", "0.30000000000000004"), (r"\sqrt{2}", "1.414214"), ("6", "2(3)"), ("6", "(2)(3)"),
    (r"7\sqrt{3}", r"7\sqrt(3)"), (r"\sqrt{147}", "7*sqrt(3)"), (r"2\pi", "2 pi"), ("9", "3**2"),
    ("1024", "2^10"), (r"\frac{\sqrt2}{2}", r"\frac{1}{\sqrt{2}}"), ("3", r"\log_2 8"),
    ("3", r"\log_{2}(8)"), (r"2-\frac{1}{\mathrm{e}}", "2 - e^{-1}"), ("3+4i", "(2+i)^2"),
    ("x^2-1", "(x-1)(x+1)"), (r"\sin(2x)", r"2\sin x\cos x"), ("5", "x = 5"), ("x=5", "5"),
    ("5", "x = 2 + 3 = 5"), ("x=5", "5=x"), ("y=2x+1", "2x-y+1=0"), ("f(x)=x^2", "x^2"),
    ("k=5, 6, 7", "7, 5, 6"), ("k=5, 6, 7", "k=7,6,5"), ("1,2", r"x=2 \text{ or } x=1"),
    (r"1\pm\sqrt2", r"1-\sqrt{2}, 1+\sqrt{2}"), ("P = (2, 3)", "(2,3)"), ("x=1,y=2", "y=2, x=1"),
    ("x=1,y=2", "(1,2)"), ("(1,2)", "x=1,y=2"), ("(3,0.5)", r"\left(3, \frac12\right)"),
    ("1<x<2", "(1,2)"), (r"[2,\infty)", r"x \ge 2"), (r"x\le 3", r"6 \ge 2x"), ("9:00", "09:00"),
    (r"(-\infty,1)\cup(2,\infty)", r"x<1 \text{ or } x>2"), ("3:4", r"\frac34"), ("2t", "t+t"),
    (r"\begin{pmatrix}1\\0.5\end{pmatrix}", r"\begin{bmatrix}1\\\frac12\end{bmatrix}"),
    (r"\text{Evelyn}", "evelyn"), (r"\text{(C)}", "C"), ("yes", r"\text{Yes}"), ("1011_2", "1011"),
    (r"\infty", r"+\infty"), ("#### 1,200", "1200"), (r"So $\boxed{4}$.", "4"), ("0", r"\sin\pi"),
    (r"\pi", r"\pi \approx 3.14"), ("0", r"\sqrt{3+2\sqrt2}-1-\sqrt2"), ("2 xy", "2yx"),
    ("18", r"\text{18 dollars}"), ("18", r"\boldsymbol{18}"), ("18", r"\color{red}{18}"),
    ("18", r"\boxed{18}"), ("18", r"\approx 18"), ("18", r"18\text{ times}"), ("3", "three"),
    ("0.5", "\u00bd"), ("30", r"30^{\circ}C"), ("3", r"3^{\text{rd}}"), ("1", r"\sin 90^\circ"),
    ("C", r"\textbf{(C)}\ 12"), ("12", r"\textbf{(C)}\ 12"), ("(1,2)", r"\langle 1,2\rangle"),
    (r"\emptyset", r"\varnothing"), ("R-r", "-r+R"), ("0.33", r"\frac13 = 0.33"), ("x+1", "1+X"),
    (r"\frac{1}{3}\pi r^2 h", r"\frac{\pi r^2 h}{3}"), ("2h", "2 h"), ("340 J", "340"),
    ("340", r"340\text{ J}"), ("18", r"18\ [\mathrm{m/s}]"), ("18", r"18\,\textnormal{cm}"),
    ("9.8", r"9.8\,\mathrm{m\,s^{-2}}"), ("9.8 m/s^2", r"9.8\,\text{m}/\text{s}^2"),
    ("60 mph", r"60\text{ miles per hour}"), ("6", r"6\,\frac{\text{km}}{\text{h}}"),
    ("5 cm^2", r"5\text{ square centimetres}"), ("4", r"4\,\Omega"), ("4", r"4\,\mu\text{m}"),
    ("18", "18 (cm)"), ("18", "18 [kg]"), (r"9\pi", r"9\pi \text{ cm}^2"), ("12", "12 N"),
    (r"\frac12", r"\frac12 \text{ h}"), ("7", r"\SI{7}{kg}"), ("5", r"5\text{ square units}"),
    ("(3,8)", r"x>3 \text{ and } x<8"), ("3<x<8", r"x>3 \land x<8"), ("(3,8)", "x>3, x<8"),
    (r"(-\infty,1)\cup(2,\infty)", "x<1, x>2"), (r"x<1 \text{ or } x>2", r"x>2 \lor x<1"),
    (r"(0,1)\cup(1,\infty)", r"x>0 \text{ and } x\ne 1"), ("(3,8)", "x > 3 and x < 8"),
    (r"x>0 \text{ and } y>0", r"y>0, x>0"), (r"x \in (3,8)", "3<x<8"),
    ("[1,4)", r"\{x \mid 1 \le x < 4\}"), ("(2, 7]", r"\{x \in \mathbb{R} : 2 < x \le 7\}"),
    (r"\{t | t > 2\}", r"(2,\infty)"), ("x>2", r"\left\{ x \,\middle|\, x > 2 \right\}"),
    ("1,2,3", r"\{n \in \mathbb{Z} \mid 1 \le n < 4\}"), ("4, 9", r"x = 4 \lor x = 9"),
    (r"(-\infty,1)\cup(2,\infty)", r"\{x \mid x<1 \text{ or } x>2\}"),
    ("4, 5, 9", r"x = 4 \quad x = 5 \quad x = 9"), ("9", r"2x = 18 \implies x = 9"),
    ("x=1,y=2", r"\begin{cases} x = 1 \\ y = 2 \end{cases}"),
    ("9", r"\begin{aligned} x &= 4 + 5 \\ &= 9 \end{aligned}"),
    ("13", "height = 13"), ("perimeter = 34", "34"), ("perimeter = 34", "P = 34"),
    ("13", r"\text{total cost} = \$13"), ("0.3", "P(X=2) = 0.3"), ("f'(2) = 6", "6"),
    ("P(X=2) = 0.3", r"\Pr[X = 2] = \frac{3}{10}"), ("30", r"\angle ABC = 30^\circ"),
    ("AB = 5", "BA = 5"), ("y' = 2x", r"\frac{dy}{dx} = 2x"), ("f(x) = x^2", "y = x^2"),
    (r"9\pi", r"\text{Area} = \pi r^2 = 9\pi"), ("3/5", r"\sin\theta = 0.6"),
    ("E[X^2] - E[X]^2", r"-(\mathbb{E}[X])^2 + \mathbb{E}[X^2]"), ("P(1+r)", "P + Pr"),
    ("width = 4, height = 9", "height = 9, width = 4"), ("5", r"x = 5 \text{ cm}"),
    ("36", r"\text{There are 36 handshakes.}"), ("36", r"\text{The area is } 36 \text{ cm}^2"),
    ("36", r"36 \quad \text{(one for each pair)}"), ("36", r"\text{Total: } 36"),
    ("3.14", r"3.14 \text{ (to 2 decimal places)}"), ("5/8", r"\nicefrac{5}{8}"),
    ("47500", r"47{\,}500"), ("-14", r"\text{negative } 14"), ("12", r"12 \text{ (apples)}"),
    ("40", r"v_{\max} = 40"), ("12", r"\text{Area of triangle } ABC = 12"), ("3", "|z| = 3"),
    ("12", r"12 \text{ ways (ignoring order)}"), ("5", r"5 \text{ (approx.)}"),
    ("The perimeter is 34", "34"), (r"\text{4:30 p.m.}", r"4:30 \text{ PM}"),
    ("1.5", "1.5 hours (90 minutes)"), ("1.5", r"t = 1.5 \text{ h} = 90 \text{ min}"),
    ("90 minutes", r"1.5 \text{ hours (90 minutes)}"), ("90", "90 min (1 hour and 30 minutes)"),
    ("20", r"20 \text{ m/s} \ (72 \text{ km/h})"), ("4", r"4 \text{ km (about 2.5 miles)}"),
    ("0.75", r"\frac34 \text{ or } 0.75"), ("0.75", r"\frac34 = 75\%"),
    ("0.75", r"\$0.75 \text{ (75 cents)}"), (r"\sqrt2", r"\sqrt{2} \ (\approx 1.41)"),
    (r"12\pi", r"12\pi \text{ cm}^2 \approx 37.7 \text{ cm}^2"),
    (r"x=\frac12, y=9", r"x = \frac12\, y = 9"), ("9", r"A = \frac12\, b\, h = 9"),
    (r"10\pi", r"C = 2\pi r = 10\pi"), (r"x \ne 2", r"\mathbb{R} \setminus \{2\}"),
]  # fmt: skip
DIFFERENT = [
    ("9", r"x = \frac12\, y = 9"), ("9", r"x=\sqrt{2}\; y=9"), ("9", r"x = 30^\circ\ y = 9"),
    ("9", r"x = 2 \text{ m}~y = 9"), ("1.5", "1.5 hours (80 minutes)"), ("2", "2 (2)"),
    ("90", "1.5 hours (90 minutes)"), ("5", "5 hours (5 minutes)"), ("0.75", "0.75 or 0.8"),
    ("20", r"20 \text{ m/s (72 km)}"), ("5", r"5 \text{ (or about 6)}"), ("5", r"5 or 5\%"),
    ("10.4", "10.4 or 10"), ("2", "2 or 10^{400}"), ("2", r"2 \text{ or } \{1,2\}"),
    ("3", r"x = 3 \text{ or } y = 3"), (r"x \ne 2", r"\mathbb{R} \setminus \{3\}"),
    ("5", "2(3)"), ("5", "2 3"), ("5", "5 or 6"), ("5", "5, 6"), ("5", r"5 \text{ or more}"),
    ("5", "5 million"), ("5", r"5\text{ thousand}"), ("5", "5x"), ("5", "5t"), ("5", "5 x"),
    ("5", r"5\pi"), ("5", "5!"), ("5", "-5"), ("5", r"\pm 5"), ("5", r"x \ne 5"), ("5", "x>5"),
    ("5", "2x+z=5"), ("5", "5 ) 7"), ("5", "5.0000001"), ("18", "17.999999"), ("5", r"5\mathrm{i}"),
    ("5 cm", "5 m"), ("4:30 pm", "4:30 am"), ("4:30", "2:15"), ("1011_2", "1011_3"),
    ("1/3", "0.33"), ("1/3", "0.333334"), ("0", "10^{-300}"), ("0", "e^{-1000}"),
    ("0.0000001", "0.0000002"), ("1", r"1+\frac{1}{3^{400}}"), ("10^{30}", "10^{30}+1"),
    (r"10^{-9}", r"1.5\times10^{-9}"), ("1000000", "1000000.4"), ("12345.67", "12345.7"),
    (r"\pi", "3.14"), (r"\pi", r"\frac{355}{113}"), ("x", r"\sqrt{x^2}"), ("5-x", "|x-5|"),
    ("x=2", "2x=4"), ("x=2", "y=2"), ("x=2", "x=x"), ("x+y=1", "0=0"), ("x+y=1", "x-y=1"),
    ("x<3", "x>3"), ("x<3", r"x\le3"), ("x+y<3", "-x-y<-3"), ("(1,2)", "(2,1)"), ("(1,2)", "[1,2]"),
    ("(1,2,3)", "(1,3,2)"), ("1,2,3", "1,2"), ("1,2", "1,2,3"), ("x=1,y=2", "x=2,y=1"),
    ("x=1,y=2", "2,1"), ("(2,2)", "(3,3)"), ("[3,1]", "[4,2]"), (r"\frac10", r"\frac20"),
    (r"\infty", r"-\infty"), ("east", "seat"), ("no", "on"), ("A", "B"), ("A", "A, B"),
    ("7", r"8+\sin^2 1+\cos^2 1-1"), ("5", "__import__('os').getpid()"), ("5", ""),
    (r"\frac{1}{3000000}", "0.000000"), ("5", "5, 6 = 5"),
    ("18", "9=18"), ("18", "x=9=18"), ("18", r"2\boxed{18}"), ("18", r"9\text{ or }\boxed{18}"),
    ("18", r"18\text{ fifths}"), ("18", r"18\text{ to twenty}"), ("R-r", "0"), ("R+r", "2r"),
    ("R-r", "r-R"), ("5 cm^2", "5 cm^3"), ("A", "(A) or (B)"), ("A", "(A), (B)"),
    (r"\pi r^2 h", r"\pi r^2"), (r"\pi r^2", r"\pi r^2 h"), (r"\sqrt{2} s", r"\sqrt2"),
    (r"\frac{1}{2} mv^2", r"\frac12"), (r"\frac{1}{2} bh", r"\frac12"), ("2 mgh", "2"),
    ("6 s^2", "6"), (r"\frac{1}{2} m v^2", "1/2"), ("2 g h", "2"), ("x^2 m", "x^2"),
    ("3", r"3\mathbf{A}"), ("340 J", "340 W"), ("18 m/s", r"18\text{ km/h}"), ("18 m", "18 m/s"),
    (r"x>3 \text{ and } x<8", r"x>3 \text{ or } x<8"), (r"\mathbb{R}", r"x>3 \text{ and } x<8"),
    (r"x<1 \text{ or } x>2", r"x<1 \text{ and } x>2"), (r"x>0 \land y>0", r"x>0 \lor y>0"),
    (r"x<1 \text{ and } x>2", r"x<0 \text{ and } x>5"), ("x=1, y=2", r"x=1 \text{ or } y=2"),
    ("[1,4)", r"\{x \mid 1 < x < 4\}"), ("[1,4)", r"\{x \in \mathbb{Z} \mid 1 \le x < 4\}"),
    ("9", r"x = 4 \quad x = 5 \quad x = 9"), ("9", r"x = 4 \lor x = 9"), ("9", "x=4 x=9"),
    ("9", r"x=4 \\ x=9"), ("9", r"a = 4 \; b = 9"), ("9", r"x = 4 \mid x = 9"), ("9", "x=4x=9"),
    ("9", r"\text{width} = 4 \text{ height} = 9"), ("9", r"f(1) = 4 \quad f(2) = 9"),
    ("9", r"\begin{aligned} x &= 4 \\ y &= 9 \end{aligned}"), ("9", "width = 4, height = 9"),
    ("P(X=2) = 0.3", "P(X=3) = 0.3"), ("f'(2) = 6", "f(2) = 6"), ("f(2) = 6", "f(3) = 6"),
    ("perimeter = 34", "area = 34"), ("r = 5", "diameter = 5"), ("y' = 2x", "y = 2x"),
    ("P(A|B) = 0.3", "P(B|A) = 0.3"), (r"\angle A = 30", r"\angle B = 30"), ("xy = 6", "6"),
    ("E[X^2] - E[X]^2", "E[X]^2 - E[X^2]"), ("f'(x) + 1", "f(x) + 1"), ("0", "E[X^2] - E[X]^2"),
    ("36", r"\text{There are 36 or 37.}"), ("36", r"\text{It is not } 36"),
    ("36", r"36 \text{ (or 37)}"), ("36", r"36 \text{ (in millions)}"),
    ("36", r"\text{at least } 36"), ("14", r"\text{negative } 14"), ("2", "2 theta"),
    (r"\frac12 mat", r"\frac12"), ("12", r"12 \text{ less than Bob}"),
    (r"v_{\max} = 40", r"v_{\min} = 40"), ("12", r"12 \text{ ways (or 13)}"),
]  # fmt: skip


@pytest.mark.parametrize(("gold", "answer"), SAME)
def test_other_ways_to_write_the_answer_pass(gold, answer):
    assert passes(gold, f"So it is $\\boxed{{{answer}}}$.")


@pytest.mark.parametrize(("gold", "answer"), DIFFERENT)
def test_other_values_fail(gold, answer):
    assert not passes(gold, f"So it is $\\boxed{{{answer}}}$.")


@pytest.mark.parametrize(
    ("response", "read"),
    [
        ("18", 18),
        ("9 * 2 = 18\nA: 18", 18),
        ("9 * 2 is it. #### 18", 18),
        ("**Final Answer:** 18", 18),
        ("### Final Answer\n\n$$\n18\n$$", 18),
        ("The answer is 18. I checked 9 twice.", 18),
        ("The answer is 18 because 9 * 2 = 18.", 18),
        ("Answer: She makes $18 a day.", 18),
        ("Final answer: **18** dollars", 18),
        ("9 eggs are left.\nSo she makes $18.", 18),
        ("\\boxed{9}. No wait: \\boxed{18}", 18),
        ("\\boxed{18}\nThe answer is correct.\n#### 2. Check of 9", 18),
        ("\\boxed{18}, \\boxed{18}", 18),
        ("<think>\\boxed{9}</think><answer>It is 18</answer>", 18),
        ("<answer>18</answer><think><answer>9</answer></think>", 18),
        ("<think>Perhaps <answer>18</answer>.</think> I give up.", None),
        ("<think>Perhaps \\boxed{18}", None),
        ("## Answer\n18", 18),
        ("__Answer:__ 18", 18),
        ('{"steps": 9, "answer": 18}', 18),
        ("The answer to the question is 18 (9 eggs at $2 each).", 18),
        ("The answer is:\n```\n18\n```", 18),
        ("She has 9 eggs.\n\nJanet makes **$18** every day.", 18),
        ("9 * 2 gives\n18", 18),
        ("\\boxed{18}\nThe answer is verified by 2 methods.", 18),
        ("\\boxed{18}\nTo check the answer: 18/2 = 9.", 18),
        ("\\boxed{9}. Wait, the answer is actually 18.", 9),
        ("\\boxed{18}\n\nA common wrong answer: 9, which counts pairs.", 18),
        ("The answer\u00a0is 18.", 18),
        ("It falls.\nSo it ends at \u221218.", None),
        ("\\boxed{18}, inside \\boxed{} as asked.", 18),
        ("2\n9\n18", None),
        ("\\boxed{9}, or possibly \\boxed{18}", None),
        ("- \\boxed{9}\n- \\boxed{18}", None),
        ("<answer>9</answer> or <answer>18</answer>", None),
        ("The answer is 18 (or maybe 9).", None),
        ("The answer is 18 (it could be 9).", None),
        ("The answer is not 18.", None),
        ("The answer is at least $18$.", None),
        ("The answer is negative 18.", None),
        ("The answer is about 18 thousand.", None),
        ("The answer is simply 18x.", None),
        ("\\boxed{9} or \\boxed{18}", None),
        ("\\boxed{9} \\boxed{18}", None),
        ("The answer is 9 or 18.", None),
        ("The answer is either 9 or 18.", None),
        ("She has 9 eggs.\nShe makes 9 * 2 = 18", None),
        ("\\boxed{9} is wrong, it is \\boxed{18", None),
    ],
)
def test_one_answer_is_read_from_a_response(response, read):
    assert [gold for gold in (2, 9, 18) if passes(str(gold), response)] == [read] * bool(read)


PIECES = ["\\boxed{", "}", "{", "#### ", "The answer is ", "1", "2", " or ", ",", "\n", "$", "%"]
PIECES += ["<answer>", "</answer>", "**", "=", "x", "(", ")", "\\frac", "\\text{", ".", " ", ":"]


@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_no_response_passes_for_two_answers(response):
    assert sum(passes(gold, response) for gold in ("1", "2", "12")) <= 1


@given(st.fractions(max_denominator=10**9), st.fractions(max_denominator=10**9))
def test_fractions_pass_exactly_when_they_are_equal(gold, answer):
    def boxed(value):
        return f"\\boxed{{\\frac{{{3 * value.numerator}}}{{{3 * value.denominator}}}}}"

    assert passes(str(gold), boxed(gold))
    assert passes(str(gold), boxed(answer)) == (gold == answer)


@pytest.mark.parametrize(
    "piece",
    [
        "\\boxed{",
        "answer is ",
        "*",
        "$",
        "1 ",
        "a",
        "\\(",
        " ",
        "\n#",
        "<answer>1</answer> or ",
        " (a",
    ],
)
def test_a_long_repetitive_response_is_judged_within_the_budget(scorer, piece):
    task = {"answer": "7"}
    sample = Sample(id="t", reward="envs.math", task=task, response=piece * (10**5 // len(piece)))
    assert scorer.score(sample).status == "fail"


def test_signs_and_digit_groups_are_read_in_a_sentence():
    assert passes("-14", "It falls 20 from 6. The answer is negative 14.")
    assert passes("47500", "Add both.\nSo the town has 47\u2009500 people.")


def test_an_empty_answer_is_a_broken_task():
    with pytest.raises(TaskError):
        read_gold(" ")


def test_gsm8k_labels_are_reproduced(shared_data):
    verdicts = [
        passes(row["ground_truth"].rpartition("A: ")[2], found["solution"]) == found["is_correct"]
        for row in map(json.loads, (shared_data / "gsm8k/example_model_solutions.jsonl").open())
        for found in row.values()
        if isinstance(found, dict)
    ]
    assert len(verdicts) >= 1200
    assert all(verdicts)


@pytest.mark.parametrize(
    ("source", "truth", "response"),
    [
        ("openai/gsm8k", "72", "#### 72"),
        ("math_dapo", 34, "Answer: 34"),
        ("searchR1_nq", {"target": ["Oslo", "Christiania"]}, "<answer> oslo. </answer>"),
    ],
)
def test_verl_parquet_files_score_as_they_are(scorer, tmp_path, source, truth, response):
    import pyarrow
    from pyarrow import parquet

    fields = {"data_source": source, "prompt": [{"role": "user", "content": "?"}]}
    fields |= {"reward_model": {"style": "rule", "ground_truth": truth}, "extra_info": {"index": 0}}
    parquet.write_table(pyarrow.Table.from_pylist([fields]), tmp_path / "train.parquet")
    ((_, row),) = read_tasks(tmp_path / "train.parquet")
    assert scorer.score(row.answered(response)).status == "pass"
    assert scorer.score(row.answered("<answer>1</answer>")).status == "fail"


@pytest.mark.parametrize(
    ("expression", "result"),
    [("2*(3+4)^2", "98"), ("0.1+0.2", "0.3"), ("1/3", "1/3 (about 0.333333333333)")],
)
def test_the_calculator_is_exact(expression, result):
    assert calculator(expression) == result


@pytest.mark.parametrize("text", ["9^9^9", "factorial(10^9)", "1/0", "open('x')", "2 +", "(-1)^.5"])
def test_the_calculator_refuses_what_it_cannot_do(text):
    with pytest.raises(ValueError, match=r"too large|zero|only numbers|not a"):
        calculator(text)
