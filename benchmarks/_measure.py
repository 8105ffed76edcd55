"""Measures a whole command."""

import json
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from magnon_verl.core.runs import RunDirectory

PROGRAM = Path(sys.executable).with_name("magnon-verl")


def measure(command, every_s=1, **options):
    """Wall seconds, CPU seconds and peak memory (PSS) of a command with all that it starts."""
    started, cpu, peak = time.monotonic(), 0, 0
    with psutil.Popen(command, stdout=sys.stderr, **options) as root:
        while root.poll() is None:
            memory = seconds = 0
            with suppress(psutil.Error):
                for process in (root, *root.children(recursive=True)):
                    with suppress(psutil.Error):
                        seconds += sum(process.cpu_times()[:4])  # its own, and its ended children's
                        memory += process.memory_full_info().pss
            cpu, peak = max(cpu, seconds), max(peak, memory)
            with suppress(psutil.TimeoutExpired):
                root.wait(every_s)
    if root.returncode:
        sys.exit(root.returncode)
    return {
        "wall_s": time.monotonic() - started,
        "cpu_s": cpu,
        "peak_gib": peak / 2**30,
    }


def measured_run(recipe, overrides, folder, **options):
    """A whole run, with its cost in `cost.json`. One that is there already is not trained again."""
    run = RunDirectory(folder)
    if not run.exists():
        command = [PROGRAM, "train", recipe, *overrides, "--run-dir", folder]
        (folder / "cost.json").write_text(json.dumps(measure(command, every_s=5, **options)))
    if run.summary().status != "succeeded" or not (folder / "cost.json").exists():
        sys.exit(f"{folder} is not a whole, measured run. Remove it to train the seed again.")
    return run


def cost_cells(run):
    """A measured run's wall time, CPU time and peak memory."""
    cost = json.loads((run.path / "cost.json").read_text())
    minutes = (f"{cost[key] / 60:.1f} min" for key in ("wall_s", "cpu_s"))
    return [*minutes, f"{cost['peak_gib']:.1f} GiB"]
