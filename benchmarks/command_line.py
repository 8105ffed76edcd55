"""What the command line's own plumbing saves over the usual libraries, and `score`'s memory."""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from _tables import publish

PROGRAM = Path(sys.executable).with_name("magnon-verl")
ONE_APPLICATION = """
import typer
from magnon_verl.core.cli.main import COMMANDS, application
app = typer.Typer()
for name in COMMANDS:
    app.add_typer(application(name), name=name)
app()
"""
COMMANDS = {
    "`python -c pass`": [sys.executable, "-c", "pass"],
    "`magnon-verl --help`": [PROGRAM, "--help"],
    "the same, as one typer application": [sys.executable, "-c", ONE_APPLICATION, "--help"],
    "`magnon-verl list`": [PROGRAM, "list"],
    # A cache that cannot be written.
    "the same, with no cache": ["env", f"MAGNON_VERL_CACHE={os.devnull}", PROGRAM, "list"],
}
OURS = "from magnon_verl.core.machinery.readers import read_records as r\nfor _ in r(FILE): pass"
READERS = {
    "ours, JSON Lines": ("jsonl", OURS),
    "`pandas.read_json`, in chunks": (
        "jsonl",
        "import pandas\n"
        "for c in pandas.read_json(FILE, lines=True, chunksize=256): c.to_dict('records')",
    ),
    "ours, CSV": ("csv", OURS),
    "`pandas.read_csv`, in chunks": (
        "csv",
        "import pandas\nfor c in pandas.read_csv(FILE, chunksize=256): c.to_dict('records')",
    ),
}


def run(command):
    """CPU seconds, and peak resident MiB."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with subprocess.Popen(command, env=env, **quiet) as process:
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0, command
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def in_turns(commands, rounds):
    """For each command, its name and the medians of what `run` gives."""
    results = [[run(command) for command in commands.values()] for _ in range(rounds)]
    for name, runs in zip(commands, zip(*results, strict=True), strict=True):
        seconds, memory = map(statistics.median, zip(*runs, strict=True))
        yield name, f"{seconds:.2f}", f"{memory:.0f}"


def write_rows(folder, size):
    texts = (f"```\n{number}{' x' * 250}\n```" for number in range(size))
    with (folder / "rows.jsonl").open("w") as lines, (folder / "rows.csv").open("w") as table:
        writer = csv.DictWriter(table, ("id", "reward", "response"))
        writer.writeheader()
        for number, text in enumerate(texts):
            row = {"id": number, "reward": "format", "response": text}
            print(json.dumps(row), file=lines)
            writer.writerow(row)


def reading(folder):
    write_rows(folder, 10_000)
    commands = {
        name: [sys.executable, "-c", code.replace("FILE", repr(f"{folder}/rows.{suffix}"))]
        for name, (suffix, code) in READERS.items()
    }
    return in_turns(commands, 3)


def streaming(folder):
    for size in (5_000, 50_000):
        write_rows(folder, size)
        yield f"{size:,}", f"{run([PROGRAM, 'score', folder / 'rows.jsonl'])[1]:.0f}"


if __name__ == "__main__":
    figures = ("CPU seconds", "peak resident MiB")
    publish("start-up", ("command", *figures), in_turns(COMMANDS, 5))
    with tempfile.TemporaryDirectory() as name:
        publish("readers", ("10,000 rows, start-up included", *figures), reading(Path(name)))
        publish("streaming", ("rows given to `score`", figures[1]), streaming(Path(name)))
