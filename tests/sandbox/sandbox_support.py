"""Servers that run under other accounts and kernels, and a way to act inside their workers."""

import ctypes
import errno
import os
import platform
import struct

import pytest
from support import BUILD, TIMEOUT, Outboard, wait_until

LIBC = ctypes.CDLL(None, use_errno=True)
HERE = -100  # AT_FDCWD
CAPABILITIES = {"DAC_READ_SEARCH": 2, "SETUID": 7, "SYS_ADMIN": 21}
SECCOMP = {"x86_64": 317, "aarch64": 277}.get(platform.machine())
CREATE_RULESET = 444


class Launcher(Outboard):
    """Gives each command further options for Popen."""

    def __init__(self, env, **options):
        super().__init__(env)
        self.options = options

    def _invocation(self, args, env, options):
        return super()._invocation(args, env, self.options | options)


def without_capabilities(*names):
    def drop():
        for name in names:
            LIBC.prctl(24, CAPABILITIES[name], 0, 0, 0)  # PR_CAPBSET_DROP

    return drop


def hiding(feature):
    """For preexec_fn: a seccomp filter under which the system seems to lack that."""

    def hide():
        call = {"Landlock": CREATE_RULESET, "seccomp": SECCOMP, "pidfd": 434}.get(feature, 0xFFFF)
        # Load the call's number; if it is that one, return ENOSYS; otherwise allow it.
        steps = (0x20, 0, 0, 0), (0x15, 0, 1, call), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000)
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        LIBC.prctl(38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
        listener = LIBC.syscall(SECCOMP, 1, 8 if feature == "notifications" else 0, program)
        assert listener >= 0
        if listener:
            os.dup2(listener, 0)  # the only one that there can be stays taken

    return hide


def require_whole_sandbox():
    if not SECCOMP or LIBC.syscall(CREATE_RULESET, None, 0, 1) < 2:
        pytest.skip("needs Landlock, on x86-64 or 64-bit ARM")


def is_real_root():
    with open("/proc/self/uid_map") as ids:
        return os.geteuid() == 0 and "4294967295" in ids.read()


def may_mount():
    return is_real_root() and LIBC.prctl(23, CAPABILITIES["SYS_ADMIN"], 0, 0, 0) == 1


class Intruder:
    """intruder("kill", 1, 0) makes that system call in a kernel, and returns the result or raises
    OSError. Text and bytes are passed by address; `data` then holds what became of them."""

    LAYOUT = struct.Struct("32sq6qq4096s")

    def __init__(self, server, outboard, link=None):
        self.process = outboard.start(
            *("run", "--", BUILD / "tests/sandbox/intruder"),
            env={"OUTBOARD_SERVERS": link or server.link},
            stdin=-1,
            stderr=None,
            text=False,
        )
        self.pid = self("getpid")
        self.home = os.readlink(f"/proc/{self.pid}/cwd")

    def __call__(self, name, *given):
        data, arguments, pointers = b"", [0] * 6, 0
        for place, value in enumerate(given):
            if not isinstance(value, int):
                text, value = value if isinstance(value, bytes) else os.fsencode(value), len(data)
                data += text + bytes(8 - len(text) % 8)
                pointers |= 1 << place
            arguments[place] = value
        self.process.stdin.write(self.LAYOUT.pack(name.encode(), 0, *arguments, pointers, data))
        self.process.stdin.flush()
        _, result, *_, self.data = self.LAYOUT.unpack(self.process.stdout.read(self.LAYOUT.size))
        if result < 0:
            raise OSError(-result, f"{name}: {errno.errorcode[-result]}")
        return result

    def open(self, path, flags=os.O_RDONLY):
        return self("openat", HERE, path, flags, 0o600)

    def read(self, path):
        fd, text = self.open(path), b""
        while size := self("read", fd, bytes(4000), 4000):
            text += self.data[:size]
        self("close", fd)
        return text

    def leave(self):
        self.process.stdin.close()
        assert self.process.wait(TIMEOUT) == 0


def await_log(server, text):
    wait_until(lambda: text in server.log)
