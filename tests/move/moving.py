"""What the tests of `outboard move` share."""

import contextlib
import json
import os
import re
import signal

from support import (
    BUILD,
    TIMEOUT,
    Outboard,
    Server,
    isolated_environment,
    process_status,
    read_line,
    wait_until,
)

CHECKS = BUILD / "tests" / "opencl" / "opencl-checks"
OTHER_DRIVER = BUILD / "tests" / "move" / "libother-driver.so"
MOVED = re.compile(
    r"Moved (\w{8}) from (\S+) to (\S+): ([\d.]+) MiB, with a pause of ([\d.]+) s.*\n"
)


class Lab(contextlib.ExitStack):
    """Two saved servers, `a` and `b`. driver() makes one act as other_driver.c describes."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.outboard = self.enter_context(
            contextlib.closing(Outboard(isolated_environment(directory / "home")))
        )
        self.servers = {}
        self.a, self.b = self.add("a"), self.add("b")

    def add(self, name, *args, env=None):
        words = self.directory / f"{name}.driver"
        words.touch(0o644)
        env = (env or {}) | {
            "LD_PRELOAD": OTHER_DRIVER,
            "OTHER_DRIVER": words,
            "OUTBOARD_SANDBOX_KEEP": "OTHER_DRIVER",
            "OUTBOARD_SANDBOX_READ": f"{words}:{OTHER_DRIVER}",
        }
        server = Server(self.outboard, self.directory / name, *args, env=env)
        self.servers[name] = self.enter_context(contextlib.closing(server))
        self.outboard("join", server.link, "--name", name)
        wait_until(lambda: not server.worker_pids())
        return server

    def driver(self, name, words):
        (self.directory / f"{name}.driver").write_text(words)

    def reset(self):
        for name, server in self.servers.items():
            self.driver(name, "")
            server.kill_workers()
            if server.process.poll() is not None:
                server.start()

    def start(self, *command, on=("a",), env=None):
        servers = [word for name in on for word in ("--server", name)]
        return self.outboard.start("run", *servers, "--", *command, env=env, stdin=-1)

    def check(self, group, test, **options):
        """Starts one of opencl-checks, and returns once it is ready to be moved."""
        program = self.start(CHECKS, group, test, **options)
        assert await_ready(program), program.stderr.read()
        return program

    def sessions(self):
        """Each session's id and server."""
        listing = json.loads(self.outboard("sessions", "--json").stdout)
        return [(session["id"], session["server"]) for session in listing]

    def only_session(self):
        [session] = wait_until(lambda: len(found := self.sessions()) == 1 and found)
        return session

    def move(self, to, *options, session=None):
        """Returns the MiB that moved."""
        label, source = session or self.only_session()
        said = MOVED.fullmatch(self.outboard("move", label, "--to", to, *options).stdout)
        assert said.group(1, 2, 3) == (label, source, to)
        assert (label, to) in (now := self.sessions()) and (label, source) not in now
        return float(said[4])

    def refusal(self, to, *options):
        """Returns the cause, once it is sure that nothing has changed."""
        label, _ = session = self.only_session()
        said = self.outboard("move", label, "--to", to, *options, status=1)
        assert self.sessions() == [session] and not said.stdout
        return said.stderr.removeprefix(f"outboard: cannot move {label} to {to}: ")

    def stall_move(self, name, stage, *options, to="b"):
        """Starts a move, and returns it and the worker on `name` that has stopped at that stage."""
        label, _ = self.only_session()
        self.driver(name, stage)
        move = self.outboard.start("move", label, "--to", to, *options)
        [worker] = wait_until(lambda: list(filter(is_stopped, self.servers[name].worker_pids())))
        self.driver(name, "")
        return move, worker

    def await_empty(self, *names):
        wait_until(lambda: not any(self.servers[name].worker_pids() for name in names))


def is_stopped(pid):
    return (process_status(pid) or "?")[0] == "T"


def go_on(worker):
    os.kill(worker, signal.SIGCONT)


def await_ready(program):
    """False if the program ended instead."""
    while (line := read_line(program.stdout, TIMEOUT)) not in ("ready\n", ""):
        pass
    return bool(line)


def step(program):
    program.stdin.write("\n")
    program.stdin.flush()
    return await_ready(program)


def ending(process, line=None):
    """The exit status, and what it said."""
    out, err = process.communicate(line, timeout=TIMEOUT)
    return process.returncode, out + err


def finish(program):
    status, said = ending(program, "\n")
    assert status == 0, said
    assert "PASSED  ] 0 test" not in said
    return said
