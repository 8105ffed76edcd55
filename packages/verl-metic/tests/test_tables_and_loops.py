from itertools import islice
from random import Random

import pytest

from magnon_verl.core import TaskError
from magnon_verl.metic.certificates.statement import state
from magnon_verl.metic.listing import as_response, gcc_listing
from magnon_verl.metic.logic import cases
from magnon_verl.metic.logic import terms as t
from magnon_verl.metic.logic.points import Points
from magnon_verl.metic.mutations import wrong_mutants
from magnon_verl.metic.proof.refinement import prove
from magnon_verl.metic.toolchain import assemble
from magnon_verl.metic.x86.image import load

SWITCH = """uint32_t f(uint32_t op, uint32_t x) {
    switch (op) {
    case 2: return x + 7;
    case 3: x *= 3;
    case 4: return ~x;
    case 6: case 9: return x >> 2;
    case 7: return x ^ op;
    case 8: return -x;
    default: return 0;
    }
}"""
INTERPRETER = """uint32_t f(const uint8_t code[2], uint32_t x) {
    for (int i = 0; i < 2; i++)
        switch (code[i]) {
        case 0: x += 7; break;
        case 1: x ^= 99; break;
        case 2: x = ~x; break;
        case 3: x >>= 2; break;
        case 4: x <<= 1; break;
        case 5: return x;
        }
    return x;
}"""
PICK = "int f(unsigned i) { return i & 1 ? 20 : 10; }"
ARMS = "a: mov $10, %eax; ret; b: mov $20, %eax; ret;"
THROUGH = "lea t(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax;" + ARMS
TABLE = "static uint8_t t[4] = {2, 3, 5, 7};"
READER = "int f(unsigned i) { return t[i & 3]; }"
READS = "and $3, %edi; lea t(%rip), %rax; movzbl (%rax,%rdi), %eax; ret; .data; t: .byte 2, 3, 5, 7"
SUM = "uint32_t f(uint8_t n, uint32_t k) { uint32_t s = 0; while (n--) s += k; return s; }"


def gccs(verifier, *flags):
    listing = gcc_listing(verifier.reference.task.source, *flags)
    return listing, verifier.judge(as_response(listing), 30)


@pytest.mark.parametrize("source", [SWITCH, INTERPRETER], ids=["switch", "in a loop"])
@pytest.mark.parametrize(
    "flags", ["-O0 -fpie", "-O2 -fpie", "-O1 -fno-pie", "-O2 -fpie -fcf-protection -masm=intel"]
)
def test_gccs_jump_tables_are_certified(prepare, source, flags):
    listing, verdict = gccs(prepare(source), *flags.split())
    assert ".long .L" in listing or ".quad .L" in listing
    assert verdict.status == "pass", verdict.feedback


def test_jump_tables_that_misbehave_on_the_processor_are_refused(prepare):
    verifier = prepare(SWITCH)
    solution = as_response(gccs(verifier, "-O2", "-fpie")[0])
    wrong = list(islice(wrong_mutants(verifier.reference, solution, Random(0)), 25))
    assert len(wrong) == 25
    for answer in wrong:
        assert verifier.judge(answer.response, 1).status != "pass", answer


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (f"and $1, %edi; {THROUGH} t: .long a - t, b - t", "ok"),
        (f"and $1, %edi; {THROUGH} .data; t: .long a - t, b - t", "ok"),
        (f"and $1, %edi; jmp *t(,%rdi,8); {ARMS} .section .rodata; t: .quad a, b", "ok"),
        (f"and $1, %edi; mov t(,%rdi,4), %eax; jmp *%rax; {ARMS} t: .long a, b", "ok"),
        (f"and $1, %edi; imul $6, %edi; lea a(%rip), %rax; add %rdi, %rax; jmp *%rax;"
         f"{ARMS}", "ok"),
        (f"and $1, %edi; {THROUGH} .section .rodata; t: .long b - t, a - t", "mismatch"),
        (f"and $1, %edi; {THROUGH} .section .rodata; t: .long a - t", "crash"),
        (f"and $1, %edi; {THROUGH} .section .rodata; t: .long a - t, b - t + 4000", "crash"),
        (f"cmp $77777, %edi; je 1f; and $1, %edi; 1: mov %edi, %edi; {THROUGH}"
         ".section .rodata; t: .long a - t, b - t", "crash"),
        (f"and $1, %edi; {THROUGH} .section .rodata; t: .long a - t, 0", "unsupported_instruction"),
        ("1: lea 1b(%rip), %rax; jmp *%rax", "loop_limit"),
    ],
)  # fmt: skip
def test_an_indirect_jump_is_followed_to_every_place_that_it_can_reach(judge, body, reason):
    verdict = judge(PICK, body)
    assert verdict.reason == reason, verdict.feedback


@pytest.mark.parametrize(
    "source",
    [
        TABLE + READER,
        TABLE + READER + "int g(void) { return t[0]; }",
        f"int f(unsigned i) {{ {TABLE} uint8_t *p = t; for (i &= 3; i; i--) p++; return *p; }}",
        f"static int off; {TABLE} int f(unsigned i) {{ return off ? 0 : t[i & 3]; }}",
    ],
)
def test_a_static_that_nothing_writes_to_is_a_table(judge, source):
    assert judge(source, READS).status == "pass"
    assert judge(source, READS.replace("7", "8")).reason == "mismatch"


@pytest.mark.parametrize(
    "source",
    [
        TABLE.removeprefix("static") + READER,
        TABLE + READER + "void g(void) { t[0] = 1; }",
        TABLE + READER + "uint8_t *g(void) { return t; }",
        TABLE + READER + "uint8_t *const leak = t;",
        TABLE + READER + 'extern uint8_t other[4] __attribute__((alias("t")));',
        TABLE + "int f(unsigned i) { return t[i & 3]++; }",
        TABLE + "int f(unsigned i) { if (i == 77777) t[0] = 1; return t[i & 3]; }",
    ],
)
def test_a_variable_that_something_can_write_to_is_not(prepare, source):
    with pytest.raises(TaskError, match="global variable"):
        prepare(source)


def test_a_certificate_says_when_it_relies_on_a_writable_table(prepare):
    reference = prepare(TABLE + READER).reference
    for section, said in ((".data", True), (".section .rodata", False)):
        binary = assemble("f: " + READS.replace(".data", section), "f")
        statement = state(reference, binary, prove(reference, load(binary, "f"), 10))
        assert any(".data" in line for line in statement.predicate.assumptions) == said


@pytest.mark.parametrize(
    "source",
    [
        SUM,
        "int f(int n, int k) { if (n > 40) n = 40; int s = 0;"
        "for (int i = 0; i < n; i++) s += k; return s; }",
        "uint64_t f(int n, uint64_t x, uint64_t k) { for (n &= 63; n; n--) x -= k; return x; }",
    ],
)
def test_a_loop_that_gcc_turns_into_a_product_is_certified(prepare, source):
    listing, verdict = gccs(prepare(source), "-O2")
    assert "imul" in listing
    assert verdict.status == "pass", verdict.feedback


def test_a_product_that_is_wrong_for_one_count_is_refuted(judge):
    body = "movzbl %dil, %eax; imul %esi, %eax; cmp $0x5eed1234, %eax; jne 1f; cmp $201, %dil;"
    verdict = judge(SUM, body + "jne 1f; inc %eax; 1: ret", cpu_s=30)
    assert (verdict.reason, verdict.details["counterexample"]["arguments"]["n"]) == (
        "mismatch",
        201,
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_cases_of_a_question_hold_exactly_where_it_does(seed):
    rng = Random(seed)
    n, x = t.var("n", 5, zeros=rng.choice([0, 1, 16])), t.var("x", 5)
    value, condition = x, t.TRUE
    for bound in range(10):
        test = rng.choice([t.eq, t.ult, t.slt])(t.plus(n, rng.randrange(3)), t.const(bound + 2, 5))
        value = t.ite(test, rng.choice([t.add, t.mul])(value, rng.choice([n, x])), t.invert(value))
        mixed = t.bitwise(rng.choice(["and", "or"]), test, t.ult(x, value))
        condition = t.bitwise("xor", condition, mixed)
    everywhere = Points(1024, lambda v: [i % 32 if v is n else i // 32 for i in range(1024)])
    either = t.any_of(case for case, _ in cases.split(condition, n, 10))
    assert everywhere.values(either) == everywhere.values(condition)


def test_a_small_conditional_total_is_certified_without_a_solver(prepare):
    verifier = prepare("""uint32_t f(uint32_t x) {
        uint32_t total = 0;
        for (int i = 0; i < 6; i++) {
            uint32_t field = (x >> 4 * i) & 127;
            if (field & 16) total += field + 41;
        }
        return total;
    }""")
    listing = gcc_listing(verifier.reference.task.source, "-O2", "-fno-tree-vectorize")
    assert prove(verifier.reference, load(assemble(listing, "f"), "f"), 5).solvers == set()
    assert verifier.judge(as_response(listing.replace("41(", "42(")), 5).reason == "mismatch"


@pytest.mark.parametrize(
    ("blocks", "status"),
    [
        (["CODE", ".data\nt: .byte 2, 3, 5, 7"], "pass"),
        (["t: .byte 2, 3, 5, 7", "CODE", "main: call f\nx: .long 1"], "pass"),
        (["t: .byte 2, 3, 5, 7", "CODE", "t: .byte 2, 3, 5, 8"], "fail"),
        ([READS, "f: rdi -> index\n   rax <- result"], "pass"),
        ([READS, "f: xor %eax, %eax  # rax <- 0\nret"], "fail"),
    ],
)
def test_a_table_may_have_its_own_block_and_a_picture_is_no_answer(prepare, blocks, status):
    known = {"CODE": "f: " + READS.partition("; .data")[0], READS: f"f: {READS}"}
    response = "\n".join(as_response(known.get(block, block)) for block in blocks)
    assert prepare(TABLE + READER).judge(response, 10).status == status
