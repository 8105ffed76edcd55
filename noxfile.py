"""`uv run nox`: lint, types and every package's tests. `uv run nox -l` lists the sessions."""

import sys
from pathlib import Path

import nox

# uv has made the environment already.
nox.options.default_venv_backend = "none"

PACKAGES = sorted(path.name.removeprefix("verl-") for path in Path("packages").glob("verl-*"))
CLOSED = (sys.executable, "tests/loopback.py")
TWO_CORES = ("--numprocesses=2", "--dist=loadgroup", "--no-loadscope-reorder")

downloaded_by: list[str] = []


def download(session: nox.Session) -> None:
    """Fetch what the tests need, once, since they run with no network."""
    if not downloaded_by:
        session.run("magnon-verl", "doctor", "--install")
        session.run(sys.executable, "tests/downloads.py")
        downloaded_by.append(session.name)


def pytest(session: nox.Session, *arguments: str) -> None:
    download(session)
    session.run(*CLOSED, sys.executable, "-m", "pytest", "-q", *arguments, *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Style of all code, tests too, and the rules on what may import what."""
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports")


@nox.session
def types(session: nox.Session) -> None:
    """Strict mypy, on the source."""
    session.run("mypy", *(f"--package=magnon_verl.{name}" for name in PACKAGES))


def package_session(name: str) -> None:
    def tests(session: nox.Session) -> None:
        pytest(session, *TWO_CORES, f"packages/verl-{name}")

    tests.__doc__ = f"The tests of magnon-verl-{name}."
    nox.session(tests, name=name)


for package in PACKAGES:
    package_session(package)


@nox.session
def integration(session: nox.Session) -> None:
    """Across packages: training through VeRL, the services, conformance and the manual."""
    pytest(session, *TWO_CORES, "tests", "--ignore=tests/parity")


@nox.session
def parity(session: nox.Session) -> None:
    """The composer loss against TRL's own code, which is kept out of our environment."""
    install = ("uv", "pip", "install", "--quiet", "--no-deps", "--target", ".nox/trl")
    session.run(*install, "--requirements", "tests/parity/requirements.txt")
    pytest(session, "tests/parity")


@nox.session(default=False)
def recipes(session: nox.Session) -> None:
    """Train each shipped recipe for a few steps."""
    pytest(session, "tests", "--ignore=tests/parity", "-m", "recipe")


@nox.session(default=False)
def vllm(session: nox.Session) -> None:
    """Our settings against vLLM's own validation, and VeRL's server on a fake engine. No GPU."""
    place = {"UV_PROJECT_ENVIRONMENT": ".nox/vllm", "VIRTUAL_ENV": None}
    session.run("uv", "sync", "--quiet", "--extra=gpu", env=place)
    tests = ("-m", "pytest", "-q", "tests/training/test_vllm.py", "-m", "vllm")
    session.run(*CLOSED, ".nox/vllm/bin/python", *tests, *session.posargs)


@nox.session(default=False)
def installs(session: nox.Session) -> None:
    """Build every wheel, and install them outside the checkout as users do."""
    download(session)
    session.run("pytest", "-q", "tests/test_installs.py", "-m", "install", *session.posargs)


@nox.session(default=False)
def peers(session: nox.Session) -> None:
    """The bridges, under the own commands of stock VeRL, NeMo Gym and verifiers."""
    for name in ("verifiers", "nemo-gym"):
        session.run(sys.executable, "tests/peers/install.py", name)
    pytest(session, "tests", "--ignore=tests/parity", "-m", "peer")


@nox.session(default=False)
def benchmarks(session: nox.Session) -> None:
    """Every figure of docs/benchmarks.md, or those of the scripts named after `--`."""
    download(session)
    session.run(sys.executable, "tests/peers/install.py", "verifiers")
    for script in sorted(Path("benchmarks").glob("[a-z]*.py")):
        if not session.posargs or script.stem.startswith(tuple(session.posargs)):
            session.run(*CLOSED, sys.executable, str(script))
