"""The entry point. It imports only the subcommand that is called."""

import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typer import Typer

# Each is the module `cli.<name>`, which holds a typer application named `app`.
COMMANDS = {
    "train": "Train a recipe, or resume its run.",
    "score": "Score responses: one verdict per line.",
    "data": "Make, split, filter and export task files.",
    "audit": "Test the tasks themselves.",
    "eval": "Measure pass@k without training.",
    "compare": "Say whether one evaluation or step is better than another, and at what.",
    "report": "Write an HTML report that explains a run or an evaluation.",
    "transcripts": "Search the samples of a run or an evaluation.",
    "recheck": "Have a stricter judge look again at answers that passed.",
    "export": "Write a run's model as a Hugging Face folder.",
    "serve": "Run the reward router or the job service.",
    "jobs": "Submit and follow jobs on a job service.",
    "new": "Scaffold an extension package.",
    "list": "Show what is installed.",
    "doctor": "Show what is missing, and how to get it.",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `magnon-verl`, and exit: 0 it ran, 1 a check failed, 2 bad usage or input."""
    from magnon_verl.core.protocol.errors import InputError, MagnonError

    if arguments is None:
        use_utf8()
    logging.basicConfig(format="%(levelname)s: %(message)s")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        try:
            _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        finally:
            sys.stdout.flush()  # here, where a failure gets its message
    except MagnonError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        _discard_output()
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        from magnon_verl.core.machinery.writing import no_room

        full = no_room(error, error.filename or "the output")
        if not full:
            raise
        _discard_output()
        print(f"error: {full}", file=sys.stderr)
        sys.exit(1)


def use_utf8() -> None:
    """Start this program again in Python's UTF-8 mode, if the locale has another encoding."""
    if sys.getfilesystemencoding() != "utf-8" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"}
        )


def _discard_output() -> None:
    """Python would try to write what is left once more as it exits, and complain."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _dispatch(arguments: list[str]) -> None:
    if not arguments:
        print(_usage(), file=sys.stderr)
        sys.exit(2)
    name = arguments[0]
    if name in ("--help", "-h"):
        print(_usage())
    elif name == "--version":
        from importlib.metadata import version

        print(f"magnon-verl {version('magnon-verl-core')}")
    elif arguments == ["list"]:
        from magnon_verl.core.cli.plugin_table import show_plugins

        sys.exit(show_plugins())
    else:
        from typer.main import get_command

        get_command(application(name))(
            arguments[1:], prog_name=f"magnon-verl {name}", help_option_names=["--help", "-h"]
        )


def application(name: str) -> "Typer":
    """One of core's subcommands, or an extension's."""
    from magnon_verl.core.machinery import registry
    from magnon_verl.core.protocol.errors import InputError

    if name in COMMANDS:
        found = importlib.import_module(f"magnon_verl.core.cli.{name}").app
    elif name in registry.names("commands"):
        found = registry.load("commands", name)
    else:
        known = ", ".join([*COMMANDS, *registry.names("commands")])
        raise InputError(f"Unknown command {name!r}. The commands are: {known}.")
    app: Typer = found
    app._add_completion = False
    return app


def _usage() -> str:
    from magnon_verl.core.machinery import registry

    summaries = dict(COMMANDS)
    for name in registry.names("commands"):
        summaries.setdefault(name, f"Commands of the {name} extension.")
    return "\n".join(
        [
            "Usage: magnon-verl COMMAND [ARGUMENTS]",
            "",
            "Reinforcement learning on VeRL, with rewards from real verifiers.",
            "",
            *(f"  {name:<13}{summary}" for name, summary in summaries.items()),
            "",
            "`magnon-verl COMMAND --help` describes one command.",
        ]
    )
