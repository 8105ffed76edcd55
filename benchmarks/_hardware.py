"""What the benchmarks of `volterra.ppa` and `volterra.verify` share."""

import argparse
import os
import resource
import subprocess
from pathlib import Path

from magnon_verl.core.machinery.processes import ProcessTree

DATA = Path(os.environ.get("MAGNON_VERL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def parts(description, known):
    """The parts of a benchmark that the command line names: by default, all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(known)}")
    return [known[name] for name in parser.parse_args().parts or known]


def timed(function, *arguments):
    """A call's result, and its CPU seconds in this process and in all under it, warm ones too.

    The time of a warm tool that is stopped at its limit during the call is lost.
    """

    def used():
        ended = (
            resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )
        own = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
        running = sum(ProcessTree(int(pid)).usage().cpu_s for pid in own)
        return running + sum(usage.ru_utime + usage.ru_stime for usage in ended)

    before = used()
    result = function(*arguments)
    return result, used() - before


def bare(folder, *argv):
    """Run a tool with no sandbox, and return what it printed."""
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True, check=False).stdout
