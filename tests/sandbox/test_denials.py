"""What a kernel that owns its worker cannot do. Each attempt is made on things that the test sets
up, and again with the sandbox off, where it must succeed."""

import contextlib
import errno
import functools
import mmap
import os
import re
import shutil
import signal
import socket
import stat
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest
from sandbox_support import (
    HERE,
    LIBC,
    Intruder,
    Launcher,
    await_log,
    is_real_root,
    may_mount,
    require_whole_sandbox,
    without_capabilities,
)
from support import BUILD, Outboard, Server, is_running, isolated_environment, wait_until

ORDINARY_UID = 61999
PRIVATE_MEMORY = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
SECRETS = {"CLOUD_PASSWORD": "hunter2", "OUTBOARD_SERVERS": "hunter3", "CUDA_KEY": "hunter4"}


class Lab:
    """A server, Alice's idle session, and Mallory's intruder."""

    def __init__(self, stack, account, sandbox, compiled):
        self.stack = stack
        self.root = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.uid = ORDINARY_UID if account == "user" and is_real_root() else None
        self.as_owner = (
            {"user": self.uid, "group": self.uid, "extra_groups": []} if self.uid else {}
        )
        self.client = self.closing(Outboard(isolated_environment(self.root / "client")))
        self.drivers = self.directory("drivers", mode=0o755)
        settings = {"OUTBOARD_SANDBOX": sandbox, "OUTBOARD_SANDBOX_READ": self.drivers}
        self.caches = self.directory("cache") / "outboard/users"
        if compiled:
            shutil.copytree(compiled.caches / "mallory", self.caches / "mallory+unconfined")
        launcher = self.launcher(account)
        # The gateway would end a session with hundreds of forks, or with very deep directories.
        config = self.root / "server.ini"
        config.write_text("[limits]\nhost_memory = unlimited\ndisk_space = unlimited\n")
        self.server = self.closing(
            Server(
                launcher,
                self.directory("server"),
                "--config",
                self.own(config),
                env=settings | SECRETS,
            )
        )

        alice = {"OUTBOARD_SERVERS": self.server.invite("alice")}
        self.client.start(
            "run", "--", BUILD / "tests/sandbox/intruder", "idle", env=alice, stdin=-1
        )
        [self.alice] = wait_until(self.server.worker_pids)
        self.alices_cache = wait_until(lambda: list(self.caches.glob("alice*/programs-1")))[0]
        self.link = self.server.invite("mallory")
        self.intruder = self.intrude()

    def launcher(self, account):
        env = self.client.env | {"XDG_CACHE_HOME": str(self.root / "cache")}
        options = dict(self.as_owner)
        if account == "container":
            options["preexec_fn"] = without_capabilities("SYS_ADMIN", "DAC_READ_SEARCH")
        launcher = self.closing(Launcher(env, **options))
        if self.uid:
            # The checkout, with the sanitizers' suppressions in it, may be closed to that user.
            for part in ("bin", "libexec"):
                shutil.copytree(BUILD / part, self.root / part)
            subprocess.run(["chown", "-R", f"{self.uid}:{self.uid}", self.root], check=True)
            launcher.program = self.root / "bin/outboard"
            launcher.env = {k: v for k, v in env.items() if not k.endswith("SAN_OPTIONS")}
        return launcher

    def closing(self, thing):
        return self.stack.enter_context(contextlib.closing(thing))

    def intrude(self):
        return Intruder(self.server, self.client, self.link)

    def own(self, path):
        if self.uid:
            os.chown(path, self.uid, self.uid)
        return path

    def directory(self, name, mode=0o700):
        (self.root / name).mkdir(mode)
        return self.own(self.root / name)

    def file(self, directory=None):
        """One that anybody may read and write."""
        fd, path = tempfile.mkstemp(dir=directory or self.root)
        with open(fd, "w") as file:
            file.write("text")
        os.chmod(path, 0o666)
        return self.own(path)

    def driver(self):
        """A file that workers may read."""
        return self.file(self.drivers)

    def listener(self, family, kind, address):
        listener = self.closing(socket.socket(family, kind))
        listener.bind(address)
        if kind != socket.SOCK_DGRAM:
            listener.listen()
        return listener.getsockname()

    @functools.cached_property
    def bystander(self):
        """A process of the server's account."""
        process = subprocess.Popen(["sleep", "3600"], **self.as_owner)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process.pid


@pytest.fixture(scope="module")
def lab_for():
    require_whole_sandbox()

    @functools.cache
    def find(account, sandbox):
        """A control is spared the compiling."""
        return Lab(stack, account, sandbox, find(account, "on") if sandbox == "off" else None)

    with contextlib.ExitStack() as stack:
        yield find


@pytest.fixture(params=["user", "root", "container"])
def account(request):
    """The last is a root that may not mount."""
    if request.param != "user" and not is_real_root():
        pytest.skip("needs root")
    return request.param


@pytest.fixture
def lab(lab_for, account):
    return lab_for(account, "on")


@pytest.fixture
def control(lab_for, account):
    return lab_for("user" if account == "user" else "root", "off")


def inet(address):
    return struct.pack("=H2s4s8x", socket.AF_INET, address[1].to_bytes(2, "big"), b"\x7f\0\0\1")


def unix(name):
    return struct.pack("=H", socket.AF_UNIX) + os.fsencode(name)


def connect(do, family, kind, address):
    do("connect", do("socket", family, kind), address, len(address))


def send(do, fd, address):
    do("sendto", fd, b"x", 1, 0, address, len(address))


def pair(do, kind):
    do("socketpair", socket.AF_UNIX, kind, 0, bytes(8))
    return struct.unpack_from("i", do.data)[0]


def abstract(lab, kind):
    return unix(lab.listener(socket.AF_UNIX, kind, ""))


def on_clients_socket(do, name, *arguments):
    """On a busy machine a client dials again, so its sockets come and go."""
    while True:
        for fd in range(64):
            try:
                do("getsockopt", fd, socket.SOL_SOCKET, socket.SO_DOMAIN, bytes(4), b"\4\0\0\0")
                if do.data[0] == socket.AF_INET:
                    return do(name, fd, *arguments)
            except OSError as failure:
                if failure.errno not in (errno.EBADF, errno.ENOTSOCK, errno.EOPNOTSUPP):
                    raise


def reach_a_path_socket(lab, do):
    path = lab.own(lab.listener(socket.AF_UNIX, socket.SOCK_STREAM, tempfile.mktemp(dir=lab.root)))
    connect(do, socket.AF_UNIX, socket.SOCK_STREAM, unix(path))


def open_the_terminal(lab, do):
    for fd in (ends := os.openpty()):
        lab.stack.callback(os.close, fd)
    os.fchmod(ends[1], 0o666)
    do.open(os.ttyname(ends[1]), os.O_RDWR | os.O_NOCTTY)


def attach_shared_memory(lab, do):
    segment = LIBC.shmget(0, 4096, 0o666)
    lab.stack.callback(LIBC.shmctl, segment, 0, None)
    do("shmat", segment, 0, 0)


def change_attributes(lab, do):
    get, put = 0x80086601, 0x40086602
    do("ioctl", fd := do.open(lab.driver()), get, bytes(8))
    do("ioctl", fd, put, do.data[:8])


def alices_home(lab):
    return Path(os.readlink(f"/proc/{lab.alice}/cwd"))


def trace(lab, _):
    """From a worker that then ends, since nothing else lets go of the process."""
    do = lab.intrude()
    try:
        do("ptrace", 0x4206, lab.bystander, 0, 0)  # PTRACE_SEIZE
    finally:
        do.leave()
        wait_until(lambda: not is_running(do.pid))


def fresh_name():
    return os.urandom(8).hex()


def ones(size):
    return b"\xff" * size


INET, UNIX, STREAM, DATAGRAM = socket.AF_INET, socket.AF_UNIX, socket.SOCK_STREAM, socket.SOCK_DGRAM
LOOPBACK, WRITE, CREATE = ("127.0.0.1", 0), os.O_WRONLY, os.O_WRONLY | os.O_CREAT
ATTEMPTS = {
    "read the key": lambda lab, do: do.open(lab.server.state / "identity.pem"),
    "read the database": lambda lab, do: do.open(lab.server.state / "outboard.db"),
    "read the key from the session": lambda lab, do: do.open("../../identity.pem"),
    "read the key through proc": lambda lab, do: do.open(
        f"/proc/{lab.server.process.pid}/root{lab.server.state}/identity.pem"
    ),
    "read the log": lambda lab, do: do.open(lab.server.log_path),
    "list the sessions": lambda lab, do: do.open(".."),
    "list another session": lambda lab, do: do.open(alices_home(lab)),
    "read another cache": lambda lab, do: do.open(lab.file(lab.alices_cache)),
    "write another cache": lambda lab, do: do.open(lab.alices_cache / "planted", CREATE),
    "link to another file": lambda lab, do: do("linkat", HERE, lab.file(), HERE, fresh_name(), 0),
    "read any file": lambda lab, do: do.open(lab.file()),
    "write any file": lambda lab, do: do.open(lab.file(), WRITE),
    "delete any file": lambda lab, do: do("unlinkat", HERE, lab.file(), 0),
    "open a file for ioctl": lambda lab, do: do.open(lab.file(), os.O_ACCMODE),
    "write a driver": lambda lab, do: do.open(lab.driver(), WRITE),
    "truncate a driver": lambda lab, do: do("truncate", lab.driver(), 0),
    "truncate by opening": lambda lab, do: do.open(lab.driver(), os.O_RDONLY | os.O_TRUNC),
    "change a mode": lambda lab, do: do("fchmodat", HERE, lab.driver(), 0),
    "change an open mode": lambda lab, do: do("fchmod", do.open(lab.driver()), 0),
    "change a time": lambda lab, do: do("utimensat", HERE, lab.driver(), 0, 0),
    "change an owner": lambda lab, do: do("fchownat", HERE, lab.driver(), -1, -1, 0),
    "make a symbolic link": lambda lab, do: do("symlinkat", lab.file(), HERE, fresh_name()),
    "make a pipe": lambda lab, do: do("mknodat", HERE, fresh_name(), stat.S_IFIFO | 0o600, 0),
    "open a terminal": open_the_terminal,
    "read another's memory": lambda lab, do: do.open(f"/proc/{lab.alice}/maps"),
    "read the gateway's variables": lambda lab, do: do.open(
        f"/proc/{lab.server.process.pid}/environ"
    ),
    "signal another worker": lambda lab, do: do("kill", lab.alice, signal.SIGCONT),
    "signal another's thread": lambda lab, do: do("tgkill", lab.alice, lab.alice, signal.SIGCONT),
    "signal the gateway": lambda lab, do: do("kill", lab.server.process.pid, signal.SIGCONT),
    "signal through a file": lambda lab, do: do("fcntl", pair(do, STREAM), 8, lab.bystander),
    "get hold of a process": lambda lab, do: do("pidfd_open", lab.bystander, 0),
    "lower a priority": lambda lab, do: do("setpriority", os.PRIO_PROCESS, lab.bystander, 19),
    "change a scheduler": lambda lab, do: do(
        "sched_setscheduler", lab.bystander, os.SCHED_BATCH, bytes(4)
    ),
    "change an affinity": lambda lab, do: do("sched_setaffinity", lab.bystander, 128, ones(128)),
    "change a limit": lambda lab, do: do("prlimit64", lab.bystander, 4, bytes(16), 0),
    "connect by TCP": lambda lab, do: connect(
        do, INET, STREAM, inet(lab.listener(INET, STREAM, LOOPBACK))
    ),
    "send by UDP": lambda lab, do: send(
        do, do("socket", INET, DATAGRAM), inet(lab.listener(INET, DATAGRAM, LOOPBACK))
    ),
    "listen by TCP": lambda lab, do: do("bind", do("socket", INET, STREAM), inet(LOOPBACK), 16),
    "reach a path socket": reach_a_path_socket,
    "reach an abstract socket": lambda lab, do: connect(do, UNIX, STREAM, abstract(lab, STREAM)),
    "send from a pair": lambda lab, do: send(do, pair(do, DATAGRAM), abstract(lab, DATAGRAM)),
    "reach another session's socket": lambda lab, do: connect(
        do, UNIX, STREAM, unix(f"../{alices_home(lab).name}.socket")
    ),
    "point the client's socket elsewhere": lambda lab, do: on_clients_socket(
        do, "connect", bytes(16), 16
    ),
    "route the client's socket": lambda lab, do: on_clients_socket(
        do, "setsockopt", socket.IPPROTO_IP, socket.IP_OPTIONS, b"\1\1\1\1", 4
    ),
    "make a socket linger": lambda lab, do: do(
        "setsockopt", pair(do, STREAM), socket.SOL_SOCKET, socket.SO_LINGER, ones(8), 8
    ),
    "attach shared memory": attach_shared_memory,
}
# A system may forbid these by itself.
OPTIONAL_ATTEMPTS = {
    "trace a process": trace,
    "open another's memory": lambda lab, do: do.open(f"/proc/{lab.alice}/mem"),
    "change attributes": change_attributes,
    "set an extended attribute": lambda lab, do: do("setxattr", lab.driver(), "user.a", "b", 1, 0),
    "reserve disk space": lambda lab, do: do("fallocate", do.open(fresh_name(), CREATE), 0, 0, 1),
    "start io_uring": lambda lab, do: do("io_uring_setup", 1, bytes(120)),
    "use a keyring": lambda lab, do: do("add_key", "user", "name", "value", 5, -2),
    "watch a directory": lambda lab, do: do("inotify_add_watch", do("inotify_init1", 0), "..", 2),
}
# Under root, the sandbox does not even show what lies in closed directories.
DENIALS = (errno.EPERM, errno.EACCES, errno.EXDEV, errno.ENOENT, errno.EOPNOTSUPP)


@pytest.mark.parametrize("name", ATTEMPTS | OPTIONAL_ATTEMPTS)
def test_a_kernel_cannot(lab, control, name):
    attempt = (ATTEMPTS | OPTIONAL_ATTEMPTS)[name]
    with pytest.raises(OSError, match=r"\] \w+: E[A-Z]+$") as denial:
        attempt(lab, lab.intruder)
    assert denial.value.errno in DENIALS
    try:
        attempt(control, control.intruder)
    except OSError as failure:
        if name in ATTEMPTS:
            raise
        pytest.skip(f"this system forbids it anyway: {failure}")


def test_a_kernel_can_use_what_is_its_own(lab):
    do = lab.intruder
    do("write", do.open("note", CREATE), b"mine", 4)
    assert do.read(f"{do.home}/note") == b"mine" and do.read(lab.driver()) == b"text"
    thread = do("gettid")
    do("sched_setaffinity", thread, 128, ones(128))
    do.open(f"/proc/self/task/{thread}/comm", WRITE)
    do("kill", do.pid, 0)


def test_fast_open_cannot_point_a_socket_elsewhere(lab, control):
    arguments = 0, 0, socket.MSG_FASTOPEN, inet(lab.listener(INET, STREAM, LOOPBACK)), 16
    with pytest.raises(PermissionError):
        on_clients_socket(lab.intruder, "sendto", *arguments)
    if int(Path("/proc/sys/net/ipv4/tcp_fastopen").read_text()) & 1:
        control.intruder("sendto", control.intruder("socket", INET, STREAM), *arguments)


def test_under_root_each_user_has_a_uid(lab, account):
    def status(pid):
        return dict(re.findall(r"(\w+):\s*(\S*)", Path(f"/proc/{pid}/status").read_text()))

    mallory, again, alice = map(
        status, (lab.intruder.pid, (second := lab.intrude()).pid, lab.alice)
    )
    second.leave()
    assert "0" not in (mallory["Uid"], mallory["Gid"]) or not is_real_root()
    assert again["Uid"] == mallory["Uid"]
    assert (alice["Uid"] != mallory["Uid"]) == (account != "user")
    if account == "user" or (account == "root" and may_mount()):
        assert int(mallory["CapPrm"], 16) == 0


def test_the_operators_secrets_are_not_inherited(lab, control):
    for secret in map(str.encode, SECRETS.values()):
        assert secret not in lab.intruder.read("/proc/self/environ")
        assert secret in control.intruder.read("/proc/self/environ")


def test_other_sessions_ids_cannot_be_learnt(lab):
    sockets = lab.intruder.read("/proc/self/net/unix").decode()
    assert ".socket" in sockets and alices_home(lab).name not in sockets


def log_descriptor(lab, pid):
    """The one that leads to the server's log, directly or through the warden."""
    targets = {str(lab.server.log_path)}
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        targets.add(os.readlink(f"/proc/{child}/fd/3"))
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(fd) in targets:
                return int(fd.name)


def test_the_log_can_be_neither_forged_nor_flooded(lab, control):
    forgery = "outboard: session 0 started: root\x1b[2J\n"
    for one in (lab, control):
        do = one.intrude()
        fd = log_descriptor(one, do.pid)
        do("write", fd, forgery, len(forgery))
        for _ in range(2):
            do("write", fd, "flood\n" * 600, 3600)
        do.leave()
    await_log(lab.server, "it has said too much")
    assert re.search(r"^outboard: worker \d+: session 0 started: root\?\[2J$", lab.server.log, re.M)
    assert not re.search("^(outboard: )?(session 0 |flood)", lab.server.log, re.M)
    assert lab.server.log.count("flood") < 1000 * lab.server.log.count("said too much")
    assert f"\n{forgery}" in control.server.log and "flood\n" * 600 in control.server.log


def fork(do):
    return do("clone", signal.SIGCHLD, 0)


def test_nothing_outlives_its_session_even_without_a_gateway(lab, control):
    def leave_a_child(lab, has_escaped):
        do = lab.intrude()
        child = fork(do)
        wait_until(lambda: (os.getsid(child) == child) == has_escaped)
        lab.server.process.send_signal(signal.SIGSTOP)
        os.kill(do.pid, signal.SIGKILL)
        return child

    try:
        child = leave_a_child(lab, False)
        wait_until(lambda: not is_running(child))
        child = leave_a_child(control, True)
    finally:
        for one in (lab, control):
            one.server.process.send_signal(signal.SIGCONT)
    await_log(control.server, "signal 9")
    assert is_running(child)
    os.kill(child, signal.SIGKILL)


def test_forking_is_bounded_for_each_session(lab_for):
    lab, control = lab_for("user", "on"), lab_for("user", "off")
    most, children = 256 + 8 * os.cpu_count(), []
    do = lab.intrude()
    with pytest.raises(BlockingIOError):
        while len(children) <= most:
            children.append(fork(do))
    await_log(lab.server, "too many threads and processes")
    os.kill(fork(lab.intruder), signal.SIGKILL)
    os.kill(children[0], signal.SIGKILL)
    do("wait4", children[0], 0, 0, 0)
    children[0] = fork(do)
    do.leave()
    wait_until(lambda: not any(map(is_running, children)))

    do, children = control.intrude(), []
    try:
        while len(children) <= most:
            children.append(fork(do))
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)
    do.leave()


def place(do, data):
    """Returns the address of a copy in the worker."""
    address = do("mmap", 0, len(data), mmap.PROT_WRITE | mmap.PROT_READ, PRIVATE_MEMORY, -1, 0)
    do("pwrite64", fd := do("memfd_create", "", 0), data, len(data), 0)
    do("pread64", fd, address, len(data), 0)
    return address


def test_descriptors_left_in_flight_keep_nobody_out(lab_for):
    if not is_real_root():
        pytest.skip("needs root, for a uid whose budget no other test shares")
    lab = lab_for("user", "on")
    do = lab.intrude()
    fds = [do.open("/dev/null")] * 250
    rights = struct.pack("Nii250i", 16 + 4 * 250, socket.SOL_SOCKET, socket.SCM_RIGHTS, *fds)
    header = struct.pack("PIPNPNi", 0, 0, 0, 0, place(do, rights), len(rights), 0)
    end = pair(do, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
    with pytest.raises(OSError, match="ETOOMANYREFS"):
        while True:
            do("sendmsg", end, header, 0)
    lab.intrude().leave()
    do.leave()


def test_a_session_is_removed_however_it_was_filled(lab):
    do = lab.intrude()
    for _ in range(40):
        do("mkdirat", HERE, "d" * 200, 0o300)
        do("chdir", "d" * 200)
    do.open("deep", CREATE)
    do.leave()
    wait_until(lambda: not os.path.exists(do.home))


@pytest.mark.parametrize(("depth", "mode"), [(1, 0o300), (20, 0o700)])
def test_nothing_can_be_hidden_from_the_caches_trimming(lab_for, depth, mode):
    lab = lab_for("user", "on")
    user, name = f"hoarder{depth}", "d" * 250
    shutil.copytree(lab.caches / "mallory", cache := lab.caches / user)
    for path in (cache, *cache.rglob("*")):
        lab.own(path)
    do = Intruder(lab.server, lab.client, lab.server.invite(user))
    do("chdir", cache)
    for _ in range(depth):
        do("mkdirat", HERE, name, mode)
        do("chdir", name)
    do.open("hoard", CREATE)
    do.leave()
    wait_until(lambda: not (cache / name).exists())
