"""What the system tests share. conftest.py offers these classes as fixtures."""

import contextlib
import os
import re
import select
import signal
import socket
import sqlite3
import subprocess
import time
from pathlib import Path

BUILD = Path(os.environ.get("OUTBOARD_BUILD_DIR", Path(__file__).parent.parent / "build")).resolve()
OUTBOARD = BUILD / "bin" / "outboard"
TIMEOUT = 300


def wait_until(condition, timeout=30):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.01)
    return value


def read_line(stream, timeout=30):
    """The next line of a process's pipe, or '' at its end. Reads nothing beyond that line."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([stream], [], [], timeout)[0], f"no line after {timeout} s"
        if not (byte := os.read(stream.fileno(), 1)):
            break
        line += byte
    return line.decode()


def process_status(pid):
    """The fields of /proc/PID/stat from the third on, or None."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None


def is_running(pid):
    status = process_status(pid)
    return status is not None and status[0] != "Z"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def isolated_environment(home):
    """Nothing of the user's own set-up, but a kernel cache that lasts from run to run."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(("OUTBOARD_", "XDG_"))}
    for directory in (home, home / "tmp", BUILD / "test-cache"):
        directory.mkdir(parents=True, exist_ok=True)
    return env | {
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "XDG_CACHE_HOME": str(BUILD / "test-cache"),
    }


class Outboard:
    """Runs the `outboard` command. Its `env` argument adds variables; None removes one."""

    def __init__(self, env):
        self.env = env
        self.program = OUTBOARD
        self.started = []

    def environment(self, env=None, client=False):
        """A `client` loads our client libraries, which in a sanitized build need a preload."""
        preload = os.environ.get("OUTBOARD_TEST_PRELOAD")
        merged = self.env | ({"LD_PRELOAD": preload} if client and preload else {}) | (env or {})
        return {name: str(value) for name, value in merged.items() if value is not None}

    def _invocation(self, args, env, options):
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
        if options.get("text") is False:
            del defaults["errors"]
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        return defaults | {
            "args": [str(self.program), *map(str, args)],
            "env": self.environment(env, client=args[:1] == ("run",)),
            **options,
        }

    def __call__(self, *args, env=None, status=0, timeout=TIMEOUT, **options):
        """Runs it to its end, and asserts its exit status unless `status` is None."""
        result = subprocess.run(timeout=timeout, **self._invocation(args, env, options))
        assert status in (None, result.returncode), (
            f"outboard {args} exited with {result.returncode}\n{result.stdout}\n{result.stderr}"
        )
        return result

    def start(self, *args, env=None, **options):
        """Returns a Popen with text pipes. Its process group is killed when the test ends."""
        options = {"start_new_session": True} | options
        self.started.append(subprocess.Popen(**self._invocation(args, env, options)))
        return self.started[-1]

    def close(self):
        for process in self.started:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
                process.wait()


class Server:
    """`outboard serve` on a free loopback port. `link` is the invitation of the user "tester"."""

    def __init__(self, outboard, directory, *args, env=None):
        directory.mkdir(parents=True, exist_ok=True)
        self.outboard, self.args, self.env = outboard, args, env
        self.state, self.log_path = directory / "state", directory / "serve.log"
        self.port = 0
        self.start()
        self.link = self.invite("tester")

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def log(self):
        """What the gateway and its workers have written so far."""
        return self.log_path.read_text(errors="replace")

    def start(self):
        """Starts the gateway, on the same port as before if it has run before."""
        command = ("serve", "--listen", self.address, "--state", self.state, *self.args)
        with self.log_path.open("a") as log:
            self.process = self.outboard.start(*command, env=self.env, stderr=log)
        listening = re.fullmatch(r"Listening on .*:(\d+)\n", read_line(self.process.stdout))
        assert listening, self.log
        self.port = int(listening[1])

    def stop(self, how=signal.SIGTERM):
        """Stops the gateway but not its workers, and returns its exit status."""
        self.process.send_signal(how)
        return self.process.wait(TIMEOUT)

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self.start()

    def kill(self):
        """As if the machine had crashed: the gateway and all of its workers die at once."""
        self.stop(signal.SIGKILL)
        self.kill_workers()

    def invite(self, user, *args):
        return self.outboard("invite", user, "--state", self.state, *args).stdout.strip()

    def revoke(self, user):
        return self.outboard("revoke", user, "--state", self.state)

    def link_through(self, port):
        """The same link, by way of a proxy on that loopback port."""
        return self.link.replace(f"@{self.address}/", f"@127.0.0.1:{port}/")

    def _run(self, call, command, options, link, env, more):
        env = {"OUTBOARD_SERVERS": link or self.link} | (env or {})
        return call("run", *options, "--", *command, env=env, **more)

    def run(self, *command, options=(), link=None, env=None, **more):
        """`outboard run OPTIONS -- COMMAND` on this server. Otherwise like Outboard()."""
        return self._run(self.outboard, command, options, link, env, more)

    def spawn(self, *command, options=(), link=None, env=None, **more):
        """The same, in the background. Otherwise like Outboard.start()."""
        return self._run(self.outboard.start, command, options, link, env, more)

    def query(self, sql, *values):
        with contextlib.closing(sqlite3.connect(self.state / "outboard.db")) as database, database:
            return database.execute(sql, values).fetchall()

    def worker_pids(self):
        """Of the sessions' workers that are alive, oldest first."""
        return [
            pid
            for pid, birth in self.query("SELECT pid, birth FROM sessions ORDER BY rowid")
            if (status := process_status(pid))
            and status[0] != "Z"
            and status[19] == birth.split()[-1]
        ]

    def kill_workers(self):
        for pid in self.worker_pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not self.worker_pids())

    def close(self):
        """Ends everything, and fails if the gateway crashed or a sanitizer spoke up."""
        if self.process.returncode is None:
            self.process.send_signal(signal.SIGCONT)
            status = self.stop()
        else:
            status = 0
        self.kill_workers()
        print(self.log)
        assert status == 0
        assert not re.search(r"(ERROR|WARNING): \w+Sanitizer|runtime error:", self.log)


class Slowlink:
    """bench/slowlink in front of a server. `link` leads through it."""

    def __init__(self, server, *args, port=None):
        self.port = port or free_port()
        self.link = server.link_through(self.port)
        command = [BUILD / "bench" / "slowlink", self.port, server.port, *args]
        self.process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)
        wait_until(self._is_listening)

    def _is_listening(self):
        # Connecting to find out would count as a connection, and start the clock of --cut-after.
        assert self.process.poll() is None, "slowlink did not start"
        return f":{self.port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()

    def stop(self):
        """Returns its totals: connections, bytes_up, bytes_down, turns and round_trips."""
        self.process.terminate()
        lines = self.process.communicate(timeout=TIMEOUT)[0].splitlines()
        return {name: int(value) for name, value, _ in map(str.split, lines)}

    def close(self):
        self.process.kill()
        self.process.wait()
