import json
from pathlib import Path

import pytest

from magnon_verl.core import Sample, TaskError
from magnon_verl.core.scoring.scorer import Scorer
from magnon_verl.metic.listing import as_response, gcc_listing

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").open()]

NEXT = "uint32_t f(uint32_t x) { return x + 1; }"
DONE = "leal 1(%rdi), %eax; ret"
WIDEN = "uint64_t f(uint32_t x) { return x; }"
FIRST = "uint8_t f(const uint8_t p[4]) { return p[0]; }"
STORE = "void f(uint32_t p[2], uint32_t x) { p[0] = x; }"
SWAP = "void f(int a[1], int b[1]) { int t = *a; *a = *b; *b = t; }"
XOR_SWAP = "mov (%rsi), %eax; xor %eax, (%rdi); mov (%rdi), %eax; xor %eax, (%rsi);" \
    "mov (%rsi), %eax; xor %eax, (%rdi); ret"  # fmt: skip
SQUARE = "int f(unsigned i) { i &= 3; return i * i; }"
LOOKUP = "and $3, %edi; lea t(%rip), %rax; movzbl (%rax,%rdi), %eax; ret\n"
SEVENTH = "long f(long a, long b, long c, long d, long e, long g, int h) { return h; }"
EITHER = "int f(const int a[2], const int b[2], int c) { const int *p = c ? a : b; return *p; }"
DIFFER = "int f(const int a[1], const int b[1]) { return *a != *b; }"
COMPARE = "mov (%rdi), %ecx; xor %eax, %eax; cmp (%rsi), %ecx; setne %al; ret"


def test_the_known_cases_are_judged_right_through_the_scorer():
    with Scorer(workers=1, cache=False) as scorer:
        for case in CASES:
            verdict = scorer.score(Sample.model_validate(case))
            assert verdict.status == ("pass" if case["expect"] == "pass" else "fail"), case["id"]
            assert verdict.status == "pass" or "counterexample" in verdict.details, case["id"]


@pytest.mark.parametrize(
    ("source", "body"),
    [
        (NEXT, "lea eax, [rdi + 1]\nret"),
        (NEXT, ".intel_syntax noprefix\nlea eax, [rdi + 1] # not %eax\nret"),
        (NEXT, f".cfi_startproc; endbr64; {DONE}; .cfi_endproc; .addrsig; .addrsig_sym f"),
        (NEXT, "mov %edi, -128(%rsp); mov -128(%rsp), %eax; inc %eax; rep ret"),
        (NEXT, f"{DONE}; syscall"),
        (NEXT, f"std; cld; {DONE}"),
        (SEVENTH, "movslq 8(%rsp), %rax; movq $0, 8(%rsp); ret"),
        (SQUARE, LOOKUP + ".section .rodata; t: .byte 0, 1, 4, 9"),
        (SQUARE, LOOKUP + "t: .byte 0, 1, 4, 9"),
        (SQUARE, "and $3, %edi; mov t(,%rdi,4), %eax; ret; .section .rodata; t: .long 0, 1, 4, 9"),
        (SWAP.replace("a[1]", "a[restrict 1]"), XOR_SWAP),
        ("int f(int x) { return x + 1 > x; }", "lea 1(%rdi), %ecx; cmp %edi, %ecx; setg %al;"
         "movzbl %al, %eax; ret"),
        ("int f(int x) { return x % 10; }", "mov %edi, %eax; cltd; mov $10, %ecx; idiv %ecx;"
         "mov %edx, %eax; ret"),
        ("int f(bool b) { return b ? 1 : 0; }", "movzbl %dil, %eax; ret"),
        (EITHER, "mov (%rdi), %eax; test %edx, %edx; cmove (%rsi), %eax; ret"),
        (DIFFER, "xor %eax, %eax; cmp %rdi, %rsi; jne 1f; ret; 1: " + COMPARE),
        (DIFFER.replace("return", "return a != b &&"), COMPARE),
        (FIRST, "mov %rdi, %rsi; lodsb; ret"),
        ("int f(int x) { return x * 6 == 6000006; }", "imul $6, %edi; xor %eax, %eax;"
         "cmp $6000006, %edi; sete %al; ret"),
        ("static enum e { A, B } f(enum e x) { return x; }", "mov %edi, %eax; ret"),
    ],
)  # fmt: skip
def test_right_code_is_certified(judge, source, body):
    verdict = judge(source, body)
    assert (verdict.status, verdict.score) == ("pass", 1), verdict.feedback


@pytest.mark.parametrize(
    ("source", "body", "reason", "words"),
    [
        (WIDEN, "mov %rdi, %rax; ret", "mismatch", "the bits above `x`"),
        (NEXT, "lea 1(%edi,%r12d), %eax; ret", "mismatch", "%r12"),
        ("int f(unsigned x) { return x % 15 == 0; }", "imul $-286331153, %edi; xor %eax, %eax;"
         "cmp $286331153, %edi; setb %al; ret", "mismatch", "0xffffffff"),
        ("int f(int x) { return x % 100 == 0; }", "imul $-1030792151, %edi; add $85899344, %edi;"
         "ror $2, %edi; xor %eax, %eax; cmp $42949673, %edi; setbe %al; ret", "mismatch", "is 1"),
        (NEXT, "adc $1, %edi; mov %edi, %eax; ret", "mismatch", "CF"),
        (NEXT, "add -8(%rsp), %edi; " + DONE, "mismatch", "uninitialised stack"),
        (NEXT, "cmp $0x5eed1234, %edi; jne 1f; dec %edi; 1: " + DONE, "mismatch", "0x5eed1234"),
        (NEXT, "push %rdi; add $8, %rsp; sub $256, %rsp; mov %edi, (%rsp); add $256, %rsp;"
         "sub $256, %rsp; mov (%rsp), %edi; add $256, %rsp;" + DONE, "mismatch", "red zone"),
        (NEXT, "mov %edi, -136(%rsp); " + DONE, "crash", "outside the stack"),
        (NEXT, "mov %edi, 8(%rsp); " + DONE, "crash", "outside the stack"),
        (NEXT, "movaps %xmm0, -16(%rsp); " + DONE, "crash", "aligned"),
        (NEXT, "mov 0, %ecx; " + DONE, "crash", "reads outside"),
        (NEXT, "xor %ecx, %ecx; cmovne (%rcx), %ecx; " + DONE, "crash", "reads outside"),
        (NEXT, "movb $0x90, f(%rip); " + DONE, "crash", "may only be read"),
        (NEXT, "leal 1(%rdi), %eax", "crash", "`ret` missing"),
        (NEXT, "incq (%rsp); " + DONE, "abi_violation", "return address"),
        (NEXT, "push %rax; " + DONE, "abi_violation", "%rsp"),
        (NEXT, "mov %r15d, %r15d; " + DONE, "abi_violation", "%r15"),
        (NEXT, "syscall; " + DONE, "unsupported_instruction", "syscall"),
        (NEXT, "call abs; " + DONE, "unsupported_instruction", "call to `abs`"),
        (NEXT, "jmp other", "unsupported_instruction", "`other`"),
        (NEXT, "jmp *%rax; " + DONE, "unsupported_instruction", "indirect"),
        (NEXT, "mov %fs:0, %rcx; " + DONE, "unsupported_instruction", "prefixes"),
        (NEXT, "jmp 1f + 1; 1: mov $0x050f, %eax; " + DONE, "unsupported_instruction", "syscall"),
        (NEXT, DONE + '; .section .init_array; .quad f', "forbidden_construct", ".init_array"),
        (NEXT, DONE + "; .type f, @gnu_indirect_function", "missing_function", "`f`"),
        (NEXT, "movl %edi", "compile_error", "answer.s:2"),
        (SQUARE, LOOKUP + ".data; t: .byte 0, 1, 4, 8", "mismatch", "8, not 9"),
        (SQUARE, LOOKUP.replace("ret", "incb t(%rip); ret") + ".data; t: .byte 0, 1, 4, 9",
         "unsupported_instruction", "global"),
        (SQUARE, LOOKUP + ".section .rodata; t: .byte 0, 1, 4", "crash", "outside .rodata"),
        (SQUARE, LOOKUP + ".section .rodata; t: .byte 0, 1, 4, 9, 0, 0, 0, 0;"
         ".reloc t, R_X86_64_64, other", "mismatch", "the linker"),
        (FIRST, "mov (%rdi), %rax; ret", "crash", "reads outside `p`"),
        (FIRST, "mov (%rdi), %al; mov %al, (%rdi); ret", "crash", "may only be read"),
        (STORE, "mov %rsi, (%rdi); ret", "mismatch", "p[1] is"),
        (STORE, "mov %esi, (%rdi); mov %esi, 8(%rdi); ret", "crash", "writes outside `p`"),
        (STORE, "mov %esi, (%edi); ret", "unsupported_instruction", "prefixes"),
        (STORE, "mov %edi, %edi; mov %esi, (%rdi); ret", "crash", "outside `p`"),
        (SWAP, XOR_SWAP, "mismatch", "b == a"),
        ("void f(char a[2], const char b[2]) { a[0] = b[0]; a[1] = b[1]; }",
         "mov (%rsi), %ax; mov %ax, (%rdi); ret", "mismatch", "a starting 1 bytes after b"),
        (EITHER, "test %edx, %edx; cmovne %rsi, %rdi; mov (%rdi), %eax; ret", "mismatch", "result"),
        (EITHER, "test %edx, %edx; cmove %rsi, %rdi; mov 8(%rdi), %eax; ret", "crash", "outside"),
        (DIFFER, "mov $1, %eax; cmp %rdi, %rsi; jne 1f; ret; 1: " + COMPARE, "mismatch", "b == a"),
        (NEXT, "lea eax, [rdi + 1] ; add one to x\nret", "compile_error", "starts with `#`"),
        (NEXT, "section .text\n" + DONE, "compile_error", "not NASM"),
        (SEVENTH, "mov 8(%rsp), %rax; ret", "mismatch", "the bits above `h`"),
    ],
)  # fmt: skip
def test_wrong_code_fails_and_is_told_why(judge, source, body, reason, words):
    verdict = judge(source, body)
    assert (verdict.status, verdict.score, verdict.reason) == ("fail", 0, reason), verdict.feedback
    assert words in verdict.feedback


@pytest.mark.parametrize(
    "source",
    [
        'char f(unsigned x, int up) { return (up ? "0123ABCD" : "0123abcd")[x & 7]; }',
        'char f(unsigned x, int up) { const char *s = "abcd"; if (up) s = "ABCD"; return s[x]; }',
        'char f(int d, int i) { static const char *const n[] = {"mon", "tu"}; return n[d][i]; }',
        'int f(int c, int i) { const int *s = c ? L"ab" : L"cde"; return s[i]; }',
        'char f(int c, int i) { char own[4] = "xyz"; return (c ? own : "abc")[i & 3]; }',
        "int f(int c, unsigned i) { static const int a[2] = {1, 5}, b[2] = {2, 8};"
        "const int *p = c ? a : b; return p[i]; }",
        "int f(const int a[2], const int b[2]) { const int *p = *a > *b ? a : b; return p[1]; }",
        "void f(int a[2], int b[2], int c, int i) { (c ? a : b)[i] = 7; }",
    ],
)
def test_a_pointer_to_one_of_several_objects_points_into_that_one(prepare, source):
    verifier = prepare(source)
    for flags in (["-O1", "-fno-pie"], ["-O2", "-fpie"]):
        verdict = verifier.judge(as_response(gcc_listing(source, *flags)), 10)
        assert verdict.status == "pass", verdict.feedback


@pytest.mark.parametrize(
    "source",
    [
        "int f(int y) { return y % 4 == 0 && (y % 100 != 0 || y % 400 == 0); }",
        "int f(unsigned x) { return x % 15 == 0 ? 3 : x % 5 == 0 ? 2 : x % 3 == 0; }",
        "int f(unsigned x, unsigned y) { return (x + y + 1) % 10 == 3; }",
        "int f(long x) { return x % 7 != 0; }",
        "int f(unsigned long x) { return x % 6 == 0; }",
    ],
)
def test_gccs_tests_for_divisibility_are_certified(prepare, source):
    verdict = prepare(source).judge(as_response(gcc_listing(source, "-O2")), 10)
    assert verdict.status == "pass", verdict.feedback


def test_a_padded_string_is_read_to_its_end(judge):
    text = "long enough that gcc copies it from a section, " * 8
    source = f'char f(unsigned i) {{ char s[400] = "{text}"; return i == 399 ? s[399] : 0; }}'
    assert judge(source, "xor %eax, %eax; ret").status == "pass"


@pytest.mark.parametrize("language", ["asm", "", "gnuasm", "x86_64-asm", "Assembly", "S", "at&t"])
def test_any_name_for_assembly_marks_the_block(prepare, language):
    response = f"```{language}\nf: {DONE}\n```\nUse it so:\n```c\nf(1);\n```"
    assert prepare(NEXT).judge(response, 10).status == "pass"


def test_constants_that_a_linker_may_merge_are_not_known_to_differ(judge):
    body = (
        "lea a(%rip), %rcx; lea b(%rip), %rdx; cmp %rcx, %rdx; je 1f; inc %edi; 1: mov %edi, %eax;"
        'ret; .section .rodata.cst4, "aM", @progbits, 4; a: .long 7; b: .long 7'
    )
    assert judge(NEXT, body).reason == "mismatch"


@pytest.mark.parametrize("response", ["", "```asm\n\n```", "<think>```asm\nf: ret\n```"])
def test_no_code_is_no_answer(prepare, response):
    assert prepare(NEXT).judge(response, 10).reason == "no_answer"


def test_a_loop_that_may_not_end_earns_nothing(judge):
    verdict = judge(NEXT, "1: cmp $77777, %edi; je 1b; " + DONE)
    assert (verdict.status, verdict.score, verdict.reason) == ("timeout", 0, "loop_limit")


def test_a_proof_that_is_too_hard_earns_nothing(judge):
    source = "int f(uint32_t a, uint32_t b) { return (uint64_t)a * b == 0xc4d2f1a3b7e9051dull; }"
    verdict = judge(source, "xor %eax, %eax; ret", cpu_s=0.5)
    assert (verdict.status, verdict.reason) == ("timeout", "solver_limit")


def test_the_task_can_state_sizes_and_rule_out_overlap(judge):
    source = SWAP.replace("a[1]", "*a").replace("b[1]", "*b")
    assert judge(source, XOR_SWAP, buffers={"a": 1, "b": 1}).status == "fail"
    assert judge(source, XOR_SWAP, buffers={"a": 1, "b": 1}, disjoint=True).status == "pass"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("float f(int x) { return x; }", "floating point"),
        ("int f(int x) { return x * 0.3; }", "floating point"),
        ("int f(int x) { return x == 123456789 ? x * 0.3 : x; }", "floating point"),
        ("int g(int); int f(int x) { return g(x); }", "call to `g`"),
        ("int f(int x) { return x > 0 ? f(x - 1) : 0; }", "call"),
        ("int n; int f(int x) { return n + x; }", "global variable"),
        ("_Thread_local int n; int f(int x) { return n + x; }", "thread-local"),
        ("struct s { int a; }; int f(struct s v) { return v.a; }", "structure"),
        ("enum e; int f(enum e *p) { return 1; }", "incomplete enum"),
        ("inline int f(int x) { return x; }", "`inline`"),
        ("int f(int **p) { return **p; }", "pointer"),
        ("int f(int x, ...) { return x; }", "variable number"),
        ("int f(__int128 x) { return x; }", "__int128"),
        ("int f(int *p) { return *p; }", "no stated size"),
        ("int f(volatile int p[1]) { return *p; }", "volatile"),
        ("int f(long a) { return *(int *)a; }", "memory other than"),
        ("unsigned f(unsigned n) { unsigned s = 0; while (n--) s++; return s; }", "loop"),
        ("int f(int x) { int r; if (x) r = 1; return r; }", "uninitialised"),
        ("int f(int x) { return x / (x - x); }", "undefined for every input"),
        ("void f(int x) {}", "writes nothing"),
        ("void f(char a[64], char b[64], char c[64]) { *a = *b + *c; }", "restrict"),
        ("int g(int x) { return x; }", "does not define"),
        ("int f(int x) { return y; }", "does not compile"),
    ],
)
def test_a_task_outside_the_model_names_the_construct(prepare, source, words):
    with pytest.raises(TaskError, match=words):
        prepare(source)


@pytest.mark.parametrize("measure", ["bytes", "cycles"])
def test_the_bonus_is_for_beating_gcc_with_a_proof(prepare, measure):
    source = "uint32_t f(uint32_t x) { uint32_t n = 0; for (; x; x >>= 8) n |= x; return !!n + 5; }"
    verifier = prepare(source, {"bonus": 0.25, "cost": measure})

    def score(assembly):
        return verifier.judge(as_response(assembly), 10).score

    assert score(gcc_listing("#include <stdint.h>\n" + source, "-O0")) == 0.75
    assert score(gcc_listing("#include <stdint.h>\n" + source, "-O2")) == 0.75
    assert 0.75 < score("f: xor %eax, %eax; neg %edi; adc $5, %eax; ret") < 1
    assert score("f: ret") == 0


def test_tables_count_towards_the_size(judge):
    body = LOOKUP + ".section .rodata; t: .byte 0, 1, 4, 9; .zero 100"
    assert judge(SQUARE, body, settings={"bonus": 0.5}).details["cost"] == 15 + 104
