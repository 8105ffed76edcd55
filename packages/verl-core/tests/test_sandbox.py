"""One conformance suite, run against each back end."""

import os
import socket
import subprocess
import sys
import threading
import time
import uuid

import pytest

from magnon_verl.core import InfrastructureError
from magnon_verl.core.machinery import sandbox
from magnon_verl.core.machinery.sandbox import Limits, backends, kernel


@pytest.fixture(params=["bubblewrap", "landlock"])
def python(request, monkeypatch, tmp_path):
    monkeypatch.setenv("MAGNON_VERL_SANDBOX", request.param)
    assert sandbox.backend() == request.param
    (tmp_path / "job").mkdir()

    def run(code, read=(), **options):
        argv = [sys.executable, "-S", "-c", code]
        read = [*sandbox.python_paths(), *read]
        return sandbox.run(argv, cwd=tmp_path / "job", read=read, **options)

    return run


@pytest.fixture
def secret(tmp_path):
    file = tmp_path / "secret"
    file.write_text("the answer")
    return file


def test_a_command_reads_its_input_and_writes_in_its_folder(python, tmp_path):
    code = "import sys; text = sys.stdin.read(); open('out', 'w').write(text); print(len(text))"
    result = python(code, stdin=b"x" * 500_000)
    assert (result.ok, result.stdout) == (True, b"500000\n")
    assert (tmp_path / "job/out").stat().st_size == 500_000


def test_exit_status_and_crashes_are_reported(python):
    assert python("raise SystemExit(3)").returncode == 3
    assert python("import ctypes; ctypes.string_at(0)").returncode == 139


@pytest.mark.parametrize(
    "attempt",
    [
        "open(P).read()",
        "open(P, 'w')",
        "os.truncate(P, 0)",
        "os.remove(P)",
        "os.link(P, 'mine')",
        "os.symlink(P, 'mine'); open('mine').read()",
        "open(P + '.new', 'w')",
        "open(f'/proc/{PID}/root' + P).read()",
        "open(f'/proc/{PID}/environ').read()",
    ],
)
def test_other_files_are_out_of_reach(python, secret, attempt):
    result = python(f"import os; P = {str(secret)!r}; PID = {os.getpid()}; {attempt}")
    assert b"PermissionError" in result.stderr or b"Error: [Errno" in result.stderr
    assert secret.read_text() == "the answer"
    assert sorted(path.name for path in secret.parent.iterdir()) == ["job", "secret"]


def test_a_readable_file_cannot_be_changed(python, secret):
    before = secret.stat()
    assert python(f"print(open({str(secret)!r}).read())", read=[secret]).stdout == b"the answer\n"
    assert not python(f"open({str(secret)!r}, 'a')", read=[secret]).ok
    python(f"import os; P = {str(secret)!r}; os.chmod(P, 0); os.utime(P, (1, 1))", read=[secret])
    assert (secret.stat().st_mode, secret.stat().st_mtime) == (before.st_mode, before.st_mtime)


def test_the_environment_is_not_inherited(python, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hunter2")
    result = python("import os; print(os.environ)", env={"GIVEN": "yes"})
    assert b"GIVEN" in result.stdout
    assert b"hunter2" not in result.stdout


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
def test_a_server_on_this_machine_cannot_be_reached(python, family):
    with socket.socket(getattr(socket, family)) as server:
        server.bind(("127.0.0.1", 0) if family == "AF_INET" else f"\0{uuid.uuid4()}")
        server.listen()
        code = f"import socket; socket.socket(socket.{family}).connect({server.getsockname()!r})"
        assert b"PermissionError" in python(code).stderr


def test_another_process_cannot_be_signalled(python):
    with subprocess.Popen(["sleep", "60"]) as bystander:
        result = python(f"import os; os.kill({bystander.pid}, 9)")
        alive = bystander.poll() is None
        bystander.kill()
    assert alive
    assert not result.ok


@pytest.mark.parametrize(
    ("code", "limits", "exceeded"),
    [
        ("while True: pass", Limits(cpu_s=0.3), "cpu_limit"),
        ("import os\nif os.fork(): os.wait()\nwhile True: pass", Limits(cpu_s=0.3), "cpu_limit"),
        ("import time; x = b'x' * 2**28; time.sleep(99)", Limits(memory_mb=99), "memory_limit"),
        ("while True: print('x' * 999)", Limits(output_bytes=9999), "output_limit"),
        ("import time; time.sleep(99)", Limits(wall_s=0.3), "wall_limit"),
        (
            "import os, time\nfor _ in range(4): os.fork()\ntime.sleep(99)",
            Limits(processes=4),
            "process_limit",
        ),
    ],
)
def test_limits_end_the_command(python, code, limits, exceeded):
    result = python(code, limits=limits)
    assert result.exceeded == exceeded
    assert len(result.stdout) <= limits.output_bytes


def test_files_cannot_grow_past_the_limit(python, tmp_path):
    assert not python("open('big', 'w').write('x' * 10**6)", limits=Limits(file_bytes=999)).ok
    assert (tmp_path / "job/big").stat().st_size <= 999


def test_one_process_may_start_threads_but_not_fork(python):
    limits = Limits(processes=1)
    assert python("import threading; threading.Thread(target=print).start()", limits=limits).ok
    assert b"PermissionError" in python("import os; os.fork()", limits=limits).stderr


def test_children_do_not_outlive_the_command(python, processes_with):
    marker = uuid.uuid4().hex
    code = f"""import os, time  # {marker}
if not os.fork():
    try: os.setsid()
    except OSError: pass
    time.sleep(99)
"""
    assert python(code).ok
    assert not processes_with(marker)


def test_a_missing_program_is_our_fault_and_not_the_answers(python, tmp_path):
    with pytest.raises(InfrastructureError, match="absent"):
        sandbox.run([tmp_path / "absent"], cwd=tmp_path)


def test_a_forked_child_can_be_confined_further(python, secret):
    code = f"""import runpy
print(open({str(secret)!r}).read())
runpy.run_path({kernel.__file__!r})["confine"]([], ["."])
open({str(secret)!r})
"""
    result = python(code, read=[secret, backends.Path(kernel.__file__)])
    assert result.stdout == b"the answer\n"
    assert b"PermissionError" in result.stderr


def test_without_a_back_end_it_refuses_unless_turned_off_by_name(monkeypatch, tmp_path):
    monkeypatch.setattr(backends, "problem_with", lambda name: "not on this kernel")
    monkeypatch.setattr(backends, "_choose", backends._choose.__wrapped__)
    monkeypatch.delenv("MAGNON_VERL_SANDBOX", raising=False)
    with pytest.raises(InfrastructureError, match="MAGNON_VERL_SANDBOX=none"):
        sandbox.run(["/bin/true"], cwd=tmp_path)
    monkeypatch.setenv("MAGNON_VERL_SANDBOX", "none")
    assert sandbox.run(["/bin/true"], cwd=tmp_path).ok


def test_landlock_is_used_where_bubblewrap_does_not_work(monkeypatch, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").symlink_to("/bin/false")
    monkeypatch.setenv("MAGNON_VERL_TOOLS_BUBBLEWRAP", str(tmp_path))
    assert backends._choose.__wrapped__("auto") == "landlock"


def test_limits_are_in_place_before_the_command_however_slow_we_are(python, monkeypatch):
    limit = backends._limit
    monkeypatch.setattr(backends, "_limit", lambda *given: (time.sleep(0.3), limit(*given)))
    code = "import resource; print(resource.getrlimit(resource.RLIMIT_FSIZE))"
    assert python(code, limits=Limits(file_bytes=999)).stdout == b"(999, 999)\n"


@pytest.mark.parametrize(
    "code",
    [
        "os.kill(os.getpid(), 9)",
        "os.killpg(0, 9)",
        "signal.raise_signal(9)",
        "os._exit(137)",
        "libc.syscall(60, 137)",
        "print('Killed', file=sys.stderr); sys.exit(1)",
        "print('bwrap: No room.', file=sys.stderr); sys.exit(1)",
        "resource.setrlimit(resource.RLIMIT_CPU, (0, 0)); sum(range(10**7)); sys.exit(1)",
        "libc.syscall(56, 9, 0, 0, 0, 0) and time.sleep(0.2); os._exit(1)",
        "event = (ctypes.c_int * 16)(0, 0, 9); timer = ctypes.c_int()\n"
        "libc.syscall(222, 1, event, ctypes.byref(timer))\n"
        "libc.syscall(223, timer, 0, (ctypes.c_long * 4)(0, 0, 0, 1), 0); time.sleep(0.1); 1 / 0",
    ],
)
def test_a_command_cannot_die_as_if_it_were_killed_from_outside(python, code):
    imports = "import ctypes, os, resource, signal, sys, time; libc = ctypes.CDLL(None)"
    assert python(f"{imports}\n{code}").returncode not in (0, 137)


def test_a_command_that_is_killed_from_outside_is_our_fault(python, tmp_path, processes_with):
    marker = uuid.uuid4().hex

    def kill():
        while not (tmp_path / "job/started").exists():
            time.sleep(0.01)
        os.kill(max(processes_with(marker)), 9)

    threading.Thread(target=kill, daemon=True).start()
    with pytest.raises(InfrastructureError, match="killed from outside"):
        python(f"import time; open('started', 'w'); time.sleep(99)  # {marker}")


def test_a_sandbox_that_cannot_be_set_up_is_our_fault(monkeypatch, tmp_path):
    monkeypatch.setenv("MAGNON_VERL_SANDBOX", "bubblewrap")
    with pytest.raises(InfrastructureError, match=r"Cannot start.*absent"):
        sandbox.run(["/bin/true"], cwd=tmp_path, write=[tmp_path / "absent"])
