"""`join --ssh`, with a real sshd on loopback that has its own keys, configuration and user."""

import contextlib
import json
import os
import pty
import pwd
import re
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from counting import APIS, Counter, count_outages, counter_of
from proxy import DOWN, UP, Proxy
from support import BUILD, TIMEOUT, free_port, is_running, wait_until

DATA = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
UNPACKED = DATA / "outboard" / "test-sshd"
ROOT = next((root for root in (UNPACKED, Path("/")) if (root / "usr/sbin/sshd").exists()), None)
SSH = shutil.which("ssh")
pytestmark = pytest.mark.skipif(not (ROOT and SSH), reason="scripts/test provides ssh and sshd")


def make_key(path, passphrase=""):
    subprocess.run(
        ["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", path], check=True
    )
    return Path(f"{path}.pub").read_text()


class Sshd:
    """Unprivileged, so that it needs nothing of the system's and can let nobody else in."""

    def __init__(self, directory):
        self.directory, self.port = directory, free_port()
        self.user = pwd.getpwnam("daemon") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
        self.host_key = make_key(directory / "host")
        keys = make_key(directory / "plain") + make_key(directory / "locked", "sesame")
        (directory / "authorized").write_text(keys)
        settings = [
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {directory}/host",
            f"AuthorizedKeysFile {directory}/authorized",
            "StrictModes no\nPidFile none",
            "PasswordAuthentication no\nKbdInteractiveAuthentication no",
        ]
        # Newer releases come in several programs, and limit those who fail to log in.
        for name in ("Session", "Auth"):
            if (part := ROOT / f"usr/lib/openssh/sshd-{name.lower()}").exists():
                settings += [
                    f"Sshd{name}Path {shutil.copy(part, directory)}",
                    "PerSourcePenalties no",
                ]
        (directory / "config").write_text("\n".join(settings) + "\n")
        command = [
            shutil.copy(ROOT / "usr/sbin/sshd", directory),
            "-De",
            "-f",
            directory / "config",
        ]
        for path in (directory, directory / "host", directory / "authorized"):
            os.chown(path, self.user.pw_uid, -1)
        with (directory / "log").open("w") as log:
            self.process = subprocess.Popen(command, stderr=log, user=self.user.pw_uid, env={})
        wait_until(lambda: "listening" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def close(self):
        self.process.terminate()
        self.process.wait()
        print(self.log)


class Gate:
    """The user's ssh, which reaches the sshd by way of `proxy`. Each run of it is recorded."""

    def __init__(self, sshd, directory, env):
        self.sshd, self.directory, self.proxy = sshd, directory, Proxy(sshd.port)
        self.earlier_logins = sshd.log.count("Accepted")
        (directory / "runs").mkdir(parents=True)
        (directory / "known").write_text(f"lab {sshd.host_key}")
        (directory / "ssh").write_text(
            f'#!/bin/sh\n{{ echo "$*"; env; ls -l /proc/$$/fd; }} >"{directory}/runs/$$"\n'
            f'exec {SSH} -F "{directory}/config" "$@"\n'
        )
        (directory / "ssh").chmod(0o755)
        env["PATH"] = f"{directory}:{env['PATH']}"
        for name in ("DISPLAY", "WAYLAND_DISPLAY", "SSH_ASKPASS_REQUIRE"):
            env.pop(name, None)
        self.configure()

    def configure(self, *settings, key="plain"):
        lines = [
            *settings,
            f"Host *\nHostName 127.0.0.1\nPort {self.proxy.port}\nUser {self.sshd.user.pw_name}",
            f"IdentityFile {self.sshd.directory}/{key}\nIdentitiesOnly yes\nIdentityAgent none",
            f'HostKeyAlias lab\nUserKnownHostsFile "{self.directory}/known"\nUpdateHostKeys no',
            "StrictHostKeyChecking yes\nKexAlgorithms curve25519-sha256",
        ]
        (self.directory / "config").write_text("\n".join(lines) + "\n")

    @property
    def logins(self):
        return self.sshd.log.count("Accepted") - self.earlier_logins

    @property
    def runs(self):
        return {int(path.name): path.read_text() for path in (self.directory / "runs").iterdir()}

    def running(self):
        """Of the recorded runs; a number that has been used again has another command."""

        def is_ours(pid):
            with contextlib.suppress(OSError):
                return str(self.directory) in Path(f"/proc/{pid}/cmdline").read_text()

        return [pid for pid in self.runs if is_running(pid) and is_ours(pid)]


@pytest.fixture(scope="module")
def sshd():
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:  # noqa: SIM117
        with contextlib.closing(Sshd(Path(directory))) as started:
            yield started


@pytest.fixture
def gate(sshd, env, tmp_path):
    made = Gate(sshd, tmp_path / "ssh", env)
    with contextlib.closing(made.proxy):
        yield made
        wait_until(
            lambda: not made.running() and not list(Path(env["TMPDIR"]).glob("outboard-ssh-*"))
        )


def start_counter(outboard, api="opencl", **options):
    counter = Counter(outboard.start("run", counter_of(api), stdin=subprocess.PIPE, **options))
    counter.do("work 2")
    return counter


def test_a_server_is_saved_shown_and_used_with_one_log_in_for_each_command(
    outboard, shared_server, gate
):
    joined = outboard("join", "--ssh", "gate", input=shared_server.link)
    assert joined.stdout.startswith(f"Joined gate ({shared_server.address} through ssh to gate)")
    assert not gate.running()
    assert outboard("servers").stdout.split()[3:] == [
        "SSH",
        "gate",
        "tester",
        shared_server.address,
        "gate",
    ]
    assert json.loads(outboard("servers", "--json").stdout)[0]["ssh"] == "gate"
    assert json.loads(outboard("devices", "--json").stdout)[0]["server"] == "gate"

    twice = " && ".join(f'echo work 2 | "{counter_of(api)}"' for api in APIS)
    assert outboard("run", "sh", "-c", twice).stderr == ""
    assert gate.logins == 3 and not gate.running()
    wait_until(lambda: not shared_server.worker_pids())


@pytest.mark.parametrize("api", APIS)
def test_a_tunnel_that_is_killed_or_falls_silent_is_dialled_again(
    outboard, shared_server, gate, api
):
    outboard("join", shared_server.link, "--ssh", "gate")
    counter = start_counter(outboard, api)
    for pid in gate.running():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    counter.do("work 5")
    gate.proxy.fall_silent(*((UP,) if api == "cuda" else (UP, DOWN)))
    counter.do("work 5")
    assert count_outages(counter.finish()) >= 2 and gate.logins >= 4


def start_without_run(outboard, **options):
    """As under `outboard env`: the library itself has to start ssh."""
    script = f'eval "$("{outboard.program}" env)" && exec "{counter_of("opencl")}"'
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    env = outboard.environment(client=True)
    process = subprocess.Popen(
        ["sh", "-c", script], env=env, text=True, start_new_session=True, **pipes, **options
    )
    outboard.started.append(process)
    return Counter(process)


def test_ssh_is_no_child_of_the_program_and_has_nothing_of_its(
    outboard, shared_server, gate, tmp_path
):
    outboard("join", shared_server.link, "--ssh", "gate")
    with (tmp_path / "the-programs-file").open("w") as file:
        counter = start_without_run(outboard, pass_fds=[file.fileno()])
    counter.do("work 2")
    os.killpg(counter.process.pid, signal.SIGINT)  # Ctrl-C, which this program handles
    counter.do("work 2")
    assert counter.finish() == ""
    for run in gate.runs.values():
        assert not re.search(
            "LD_PRELOAD|the-programs-file|pipe:|" + re.escape(str(BUILD / "lib")), run
        )
    wait_until(lambda: not shared_server.worker_pids())


def test_ssh_ends_with_a_killed_program_whose_child_lives_on(outboard, shared_server, gate):
    outboard("join", shared_server.link, "--ssh", "gate")
    counter = start_without_run(outboard)
    counter.do("fork 0")
    counter.do("work 2")
    counter.process.kill()
    wait_until(lambda: not gate.running())
    counter.finish(-signal.SIGKILL)
    shared_server.kill_workers()


def test_a_jump_host_is_used(outboard, shared_server, gate):
    gate.configure("Host inner\nProxyJump outer")
    outboard("join", shared_server.link, "--ssh", "inner")
    assert gate.logins == 2


def test_a_master_that_the_user_keeps_is_shared_and_left_running(
    outboard, shared_server, gate, env
):
    control = gate.sshd.directory / "master"
    gate.configure(f"ControlPath {control}")
    with subprocess.Popen(["ssh", "-MN", "gate"], env=env, stdin=subprocess.DEVNULL) as master:
        try:
            wait_until(control.exists)
            outboard("join", shared_server.link, "--ssh", "gate")
            assert master.poll() is None
        finally:
            master.terminate()
    assert gate.logins == 1


def test_a_passphrase_is_asked_once_on_the_terminal(outboard, shared_server, gate):
    outboard("join", shared_server.link, "--ssh", "gate")
    gate.configure(key="locked")
    ours, theirs = pty.openpty()
    name = os.ttyname(theirs)
    process = outboard.start(
        "run",
        counter_of("opencl"),
        stdin=subprocess.PIPE,
        preexec_fn=lambda: os.close(os.open(name, os.O_RDWR)),
    )
    counter = Counter(process)
    counter.tell("work 2")
    shown = b""
    while b"passphrase" not in shown:
        assert select.select([ours], [], [], TIMEOUT)[0], shown
        shown += os.read(ours, 1000)
    os.write(ours, b"sesame\n")
    counter.answer()
    assert counter.finish() == "" and gate.logins == 2
    os.close(ours)
    os.close(theirs)


def test_what_ssh_complains_of_takes_one_line_and_nothing_is_saved(outboard, shared_server, gate):
    def complaint(*options, **more):
        arguments = ("join", shared_server.link, "--ssh", "gate", *options)
        [line] = outboard(*arguments, status=1, start_new_session=True, **more).stderr.splitlines()
        return line

    assert "no server is running at 127.0.0.1:" in complaint(
        "--address", f"127.0.0.1:{free_port()}"
    )
    assert "cannot run ssh" in complaint(env={"PATH": "/nonexistent"})
    gate.configure(key="locked")
    assert "Permission denied (publickey)" in complaint()
    (gate.directory / "known").write_text("")
    assert "Host key verification failed" in complaint()
    gate.configure(f"Port {free_port()}")
    assert "Connection refused" in complaint()
    assert outboard("servers", "--json").stdout.strip() == "[]"


def test_a_host_can_never_be_an_option(outboard, shared_server, gate):
    for text in (
        "-oProxyCommand=true",
        "me@-x",
        "-l@x",
        "a b",
        "a;b",
        "$(x)",
        "a\n",
        "@a",
        "a@",
    ):
        assert (
            "destination" in outboard("join", shared_server.link, f"--ssh={text}", status=2).stderr
        )
    assert not gate.runs
