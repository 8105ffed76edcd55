import json

import pytest

from magnon_verl.core.testing import check_tasks

FILES = {
    "include/bits.h": """\
#pragma once
#include <stdint.h>
#define WIDTH 32
typedef uint32_t word;
enum side { LEFT, RIGHT = 5 };
struct pair { word low, high; };
static inline word rotate(word x, int n) { return x << n | x >> (WIDTH - n); }
""",
    "src/mix it.c": """\
#include <stdbool.h>
#include "bits.h"
static word twice(word);
static uint8_t primes[4] = {2, 3, 5, 7};
static int calls;
/* Mélange. */
word mix(word x) { struct pair p = {x, RIGHT}; return rotate(p.low, 3) ^ twice(p.high + x); }
static word twice(word x) { return 2 * x; }
bool big(word i) { return primes[i & 3] > 3; }
int seen(void) { return calls; }
void see(void) { calls++; }
double half(double x) { return x / 2; }
int factorial(int n) { return n ? n * factorial(n - 1) : 1; }
int zero(void) { return 0; }
word total(const uint8_t *p, word n) { word s = 0; while (n--) s += *p++; return s; }
#ifdef EXTRA
int extra(int x) { return x ^ EXTRA; }
#endif
""",
    "src/other.c": "#include <bits.h>\nword twice(word x) { return x + x + 1; }\n",
    "src/broken.c": '#include "absent.h"\n',
    "lone.h": "static inline int lone(int x) { return x & 5; }\nint @ nonsense\n",
}


@pytest.fixture
def imported(cli, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))

    def run(path, *options):
        outcome = cli("data", "import", "c", tmp_path / path, *options, "-o", tmp_path / "out")
        assert outcome.status == 0, outcome.err
        rows = map(json.loads, (tmp_path / "out").read_text().splitlines())
        return {row["id"]: row for row in rows}, outcome.err

    return run


def test_each_function_becomes_a_task_or_is_named_with_the_cause(imported):
    rows, notes = imported(".")
    assert list(rows) == ["rotate", "mix", "twice", "big", "src/other.c:twice", "lone"]
    for words in (
        "mix it.c:10: seen is left out. The task uses a global variable",
        "half is left out. The task uses floating point",
        "factorial is left out. The task uses a function call",
        "zero is left out. It is no more than a function that returns 0",
        "total is left out. The pointer `p` has no stated size",
        "absent.h: No such file",
        "lone.h:2: cannot be read",
        "6 of 12 functions became tasks",
    ):
        assert words in notes
    assert "primes" not in rows["mix"]["prompt"]
    assert "rotate" not in rows["mix"]["solution"]
    check_tasks([rows["mix"], rows["big"]], mutants=3)


def test_options_give_sizes_macros_and_headers(imported, tmp_path):
    options = ("buffer_length=4", "define=EXTRA=9", f"include=[{tmp_path / 'include'}]")
    rows, _ = imported("src/mix it.c", *options, "syntax=intel")
    assert "rotate" not in rows
    assert rows["total"]["task"]["buffers"] == {"p": 4}
    assert "`p` points to 4 elements" in rows["total"]["prompt"]
    assert "xor eax, 9" in rows["extra"]["solution"]
