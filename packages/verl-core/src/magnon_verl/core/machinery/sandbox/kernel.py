"""Landlock and seccomp, applied to the calling process.

Only the standard library is imported, so that a fork server inside the sandbox can load this
file by its path and `confine` each child further.
"""

import ctypes
import errno
import os
import stat
import struct
from collections.abc import Iterable
from functools import cache

SYSTEM_PATHS = (
    *("/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/bin", "/lib", "/lib64"),
    "/etc/ld.so.cache",
)
DEVICES = ("/dev/null", "/dev/zero", "/dev/urandom", "/dev/random")

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long
_ARM = os.uname().machine == "aarch64"

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_O_PATH = 0o10000000  # not every Python has it in `os`
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK, _TRUNCATE, _IOCTL_DEV = 1 << 6, 1 << 11, 1 << 14, 1 << 15
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV
_RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15}

# System calls as (x86-64, AArch64); None where the processor has no such call.
_Call = tuple[int | None, int | None]
_REFUSED: dict[str, _Call] = {
    "socket": (41, 198),
    # Leaving the process group would escape the kill.
    "setsid": (112, 157), "setpgid": (109, 154),
    "ptrace": (101, 117), "process_vm_readv": (310, 270), "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438), "process_madvise": (440, 440),
    "io_uring_setup": (425, 425), "bpf": (321, 280), "perf_event_open": (298, 241),
    "userfaultfd": (323, 282), "syslog": (103, 116),
    "inotify_add_watch": (254, 27), "fanotify_init": (300, 262),
    "unshare": (272, 97), "setns": (308, 268), "mount": (165, 40),
    # These hold memory that is not resident, or data that outlives the process.
    "memfd_create": (319, 279), "memfd_secret": (447, 447),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "semget": (64, 190), "semop": (65, 193), "semctl": (66, 191), "semtimedop": (220, 192),
    "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "mq_open": (240, 180), "mq_unlink": (241, 181),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    # Landlock does not govern metadata, nor truncation before its third version.
    "truncate": (76, 45),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466), "file_setattr": (469, 469),
    "setpriority": (141, 140), "ioprio_set": (251, 30), "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119), "sched_setattr": (314, 274),
}  # fmt: skip
# Compilers set the mode of their output and stop if they cannot, so these succeed and do nothing.
_IGNORED: dict[str, _Call] = {
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
}  # fmt: skip
# Allowed on the caller alone, which is process 0.
_SELF_ONLY: dict[str, _Call] = {"prlimit64": (302, 261), "sched_setaffinity": (203, 122)}
_SIGNALS: dict[str, _Call] = {
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240), "pidfd_send_signal": (424, 424),
}  # fmt: skip
_SIGNAL_ARGUMENT = {"tgkill": 2, "rt_tgsigqueueinfo": 2}  # the others have it second
_SIGKILL, _SIGTERM = 9, 15
_EXITS: dict[str, _Call] = {"exit": (60, 93), "exit_group": (231, 94)}
_TIMER_CREATE, _SETRLIMIT, _RLIMIT_CPU = (107, 164, 0) if _ARM else (222, 160, 0)
_FORKS: dict[str, _Call] = {"fork": (57, None), "vfork": (58, None)}
_CLONE, _SOCKETPAIR, _FCNTL, _IOCTL = (220, 199, 25, 29) if _ARM else (56, 53, 72, 16)
_CLONE3, _CAPSET = 435, 91 if _ARM else 126
_PIDFD_OPEN, _PIDFD_SEND_SIGNAL, _PRLIMIT = 434, 424, 261 if _ARM else 302
_CLONE_THREAD, _CLONE_PARENT, _CLONE_NAMESPACES = 0x10000, 0x8000, 0x7E020000

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_ALLOW, _ERRNO, _KILL = 0x7FFF0000, 0x00050000, 0x80000000


@cache
def landlock_abi() -> int:
    """The kernel's Landlock version, or 0 without Landlock."""
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)))


def confine(
    read: Iterable[str | os.PathLike[str]],
    write: Iterable[str | os.PathLike[str]],
    *,
    may_fork: bool = True,
) -> None:
    """Confine this process and its future children, for good. Call it with one thread running.

    Besides `read` and `write`, only the system's programs and libraries stay readable.
    Descriptors that are already open stay usable. Raises `OSError` without Landlock.
    """
    confine_calls(may_fork=may_fork)
    confine_files(read, write)


def confine_calls(*, may_fork: bool = True) -> None:
    """The half of `confine` that a fork server can do once, for all of its children."""
    _give_up_privileges()
    _filter(seccomp_program(may_fork=may_fork, may_signal=landlock_abi() >= 6))


def confine_files(
    read: Iterable[str | os.PathLike[str]], write: Iterable[str | os.PathLike[str]]
) -> None:
    """The other half, which also keeps signals from the server. It comes after `confine_calls`."""
    ruleset = landlock_ruleset(read, write)
    try:
        _check(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    finally:
        os.close(ruleset)


def forbid_forks() -> None:
    """After `confine_calls`, allow no more child processes. A short filter loads much faster."""
    _filter(_NO_FORKS)


def landlock_ruleset(
    read: Iterable[str | os.PathLike[str]], write: Iterable[str | os.PathLike[str]]
) -> int:
    """A descriptor for `enter`. Paths that do not exist are skipped."""
    abi = landlock_abi()
    handled = (1 << _RIGHTS_BY_ABI.get(abi, 16)) - 1
    # From version 6, signals and abstract sockets can be kept inside the sandbox.
    attributes = struct.pack("QQQ", handled, 0, 3) if abi >= 6 else struct.pack("Q", handled)
    ruleset = _check(
        _libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0)
    )
    grants = (
        ((*SYSTEM_PATHS, *read), _EXECUTE | _READ_FILE | _READ_DIR),
        (DEVICES, _READ_FILE | _WRITE_FILE | _TRUNCATE),
        (write, handled & ~(_MAKE_CHAR | _MAKE_BLOCK | _IOCTL_DEV)),
    )
    for paths, rights in grants:
        for path in paths:
            try:
                descriptor = os.open(path, _O_PATH)
            except FileNotFoundError:
                continue
            possible = handled if stat.S_ISDIR(os.fstat(descriptor).st_mode) else _FILE_RIGHTS
            rule = struct.pack("=Qi", rights & handled & possible, descriptor)
            added = _libc.syscall(_ADD_RULE, ruleset, 1, rule, 0)
            os.close(descriptor)
            _check(added)
    return ruleset


def enter(ruleset: int, program: bytes) -> None:
    """Give up all capabilities, then apply a Landlock ruleset and a seccomp program."""
    _give_up_privileges()
    _check(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    _filter(program)


def _give_up_privileges() -> None:
    _prctl(38, 1)  # PR_SET_NO_NEW_PRIVS
    _check(_libc.syscall(_CAPSET, struct.pack("Ii", 0x20080522, 0), bytes(24)))


def _filter(program: bytes) -> None:
    code = ctypes.create_string_buffer(program, len(program))
    header = ctypes.create_string_buffer(
        struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    )
    _prctl(22, 2, ctypes.addressof(header))  # PR_SET_SECCOMP, SECCOMP_MODE_FILTER


def open_process(pid: int) -> int:
    """`os.pidfd_open`. Pythons built on an old C library lack it, and the next two."""
    return _check(_libc.syscall(_PIDFD_OPEN, pid, 0))


def kill_process(descriptor: int) -> None:
    """`signal.pidfd_send_signal`, with SIGKILL."""
    _check(_libc.syscall(_PIDFD_SEND_SIGNAL, descriptor, 9, None, 0))


def set_limit(pid: int, which: int, value: int) -> None:
    """`resource.prlimit`, for the soft and the hard limit."""
    _check(_libc.syscall(_PRLIMIT, pid, which, struct.pack("QQ", value, value), None))


def die_with_parent() -> None:
    """Have the kernel send SIGKILL when the thread that started this process ends."""
    _prctl(1, 9)  # PR_SET_PDEATHSIG


@cache
def seccomp_program(*, may_fork: bool, may_signal: bool) -> bytes:
    """The filter, as classic BPF. `may_signal` is for where signals cannot leave the sandbox."""
    refuse, allow = _op(_RETURN, _ERRNO | errno.EPERM), _op(_RETURN, _ALLOW)
    first, second = _op(_LOAD, 16), _op(_LOAD, 24)
    refused = {**_REFUSED, **({} if may_fork else _FORKS), **({} if may_signal else _SIGNALS)}
    rules: dict[int | None, list[bytes]] = {call[_ARM]: [refuse] for call in refused.values()}
    rules |= {call[_ARM]: [_op(_RETURN, _ERRNO)] for call in _IGNORED.values()}
    rules |= {c[_ARM]: [first, _op(_IF_EQUAL, 0, 1), refuse, allow] for c in _SELF_ONLY.values()}
    # seccomp cannot see clone3's flags; the C library falls back to clone.
    rules[_CLONE3] = [_op(_RETURN, _ERRNO | errno.ENOSYS)]
    rules[_CLONE] = [first, _op(_IF_ANY_BIT, _CLONE_PARENT | _CLONE_NAMESPACES, 0, 1), refuse]
    rules[_CLONE] += [allow] if may_fork else [_op(_IF_ANY_BIT, _CLONE_THREAD, 1), refuse, allow]
    # A datagram pair could be pointed at another socket; a stream pair cannot.
    rules[_SOCKETPAIR] = [second, _op(_AND, 0xF), _op(_IF_EQUAL, 1, 1), refuse, allow]

    def refusing(*commands: int) -> list[bytes]:
        return [second, *(_op(_IF_EQUAL, c, 0, 1) + refuse for c in commands), allow]

    # FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR change metadata; the rest name who gets SIGIO.
    rules[_IOCTL] = refusing(0x40086602, 0x401C5820, 0x8901, 0x8902)
    # F_SETSIG chooses the signal for that; F_SETOWN and F_SETOWN_EX name who gets it.
    rules[_FCNTL] = refusing(10) if may_signal else refusing(10, 8, 15)
    for number, steps in _against_faked_kills().items():
        rules[number] = [*steps, *rules.get(number, [allow])]

    program = _op(_LOAD, 4) + _op(_IF_EQUAL, 0xC00000B7 if _ARM else 0xC000003E, 1)
    program += _op(_RETURN, _KILL) + _op(_LOAD, 0)
    program += _op(_IF_AT_LEAST, 0x40000000, 0, 1) + refuse  # the x32 calling convention
    for number, steps in rules.items():
        if number is not None:
            body = b"".join(steps)
            program += _op(_IF_EQUAL, number, 0, len(body) // 8) + body
    return program + allow


def _against_faked_kills() -> dict[int | None, list[bytes]]:
    """Steps that keep code from dying as if the machine had killed it, which would void a verdict.

    Each list falls through to the call's other rules.
    """
    refuse, ignore = _op(_RETURN, _ERRNO | errno.EPERM), _op(_RETURN, _ERRNO)

    def load(argument: int, high: bool = False) -> bytes:
        return _op(_LOAD, 16 + 8 * argument + 4 * high)

    def on(value: int, action: bytes) -> bytes:
        return _op(_IF_EQUAL, value, 0, 1) + action

    low_byte, deadly = _op(_AND, 0xFF), on(_SIGKILL, refuse) + on(_SIGTERM, refuse)
    rules = {c[_ARM]: [load(_SIGNAL_ARGUMENT.get(name, 1)), deadly] for name, c in _SIGNALS.items()}
    rules[_CLONE] = [load(0), low_byte, deadly]  # the signal that a child's end sends its parent
    rules[_TIMER_CREATE] = [_op(_RETURN, _ERRNO | errno.ENOSYS)]
    # bubblewrap gives this status for SIGKILL, so to exit with it is to die of SIGSYS.
    for call in _EXITS.values():
        rules[call[_ARM]] = [load(0), low_byte, on(128 + _SIGKILL, _op(_RETURN, _KILL))]
    # The kernel enforces a limit on CPU time with SIGKILL, so setting one does nothing.
    rules[_SETRLIMIT] = [load(0), on(_RLIMIT_CPU, ignore)]
    if_set = [load(2), _op(_IF_EQUAL, 0, 1), ignore, load(2, True), _op(_IF_EQUAL, 0, 1), ignore]
    rules[_PRLIMIT] = [load(1), _op(_IF_EQUAL, _RLIMIT_CPU, 0, len(if_set)), *if_set]
    return rules


def _op(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)


# Other processors' calling conventions, and clone3, are already refused by the full filter.
_NO_FORKS = b"".join(
    [
        _op(_LOAD, 0),
        *(
            _op(_IF_EQUAL, number, 0, 1) + _op(_RETURN, _ERRNO | errno.EPERM)
            for call in _FORKS.values()
            if (number := call[_ARM]) is not None
        ),
        _op(_IF_EQUAL, _CLONE, 0, 3),
        _op(_LOAD, 16),
        _op(_IF_ANY_BIT, _CLONE_THREAD, 1),
        _op(_RETURN, _ERRNO | errno.EPERM),
        _op(_RETURN, _ALLOW),
    ]
)


def _prctl(option: int, first: int, second: int = 0) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))))


def _check(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
