"""A server with limits, and programs that do as a test says."""

import re
import signal
import subprocess
from pathlib import Path

from support import BUILD, TIMEOUT, process_status, read_line, wait_until

MIB = 1 << 20
APIS = ["opencl", "cuda"]
OUT_OF_MEMORY = {"opencl": -4, "cuda": 2}
# In place of a kernel's number of rounds. Only CUDA's can chatter.
ENDLESS, CRASH, CHATTER = 0, 1, 2


def cpu_ticks(pid):
    return sum(map(int, process_status(pid)[11:13]))


def memory_of(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(int(kib) << 10 for kib in re.findall(r"(?:RssAnon|RssShmem|VmPTE):\s*(\d+)", status))


class Puppet:
    """puppet("launch", 3, 100) returns the API's status, after any figures."""

    def __init__(self, server, api, link, errors):
        self.errors_path = errors
        with errors.open("w") as file:
            program = BUILD / "tests" / "limits" / f"puppet-{api}"
            self.process = server.spawn(program, link=link, stdin=subprocess.PIPE, stderr=file)
        assert self.answer() == 0, self.errors
        self.worker = server.worker_pids()[-1]

    @property
    def errors(self):
        return self.errors_path.read_text()

    def tell(self, *words):
        print(*words, file=self.process.stdin, flush=True)

    def answer(self):
        numbers = tuple(map(int, read_line(self.process.stdout, TIMEOUT).split()))
        assert numbers, self.errors
        return numbers if len(numbers) > 1 else numbers[0]

    def __call__(self, *words):
        self.tell(*words)
        return self.answer()

    def check(self):
        """Asserts that kernels give the right result."""
        before, status = self("read")
        assert (status, self("launch", 3, 100)) == (0, 0), self.errors
        assert self("read") == ((before + 300) % 2**32, 0), self.errors

    def await_loss(self):
        """Returns what the user is told when the session ends."""
        wait_until(lambda: self("read")[1], TIMEOUT)
        wait_until(lambda: "the session is lost" in self.errors)
        return self.errors


class Lab:
    """A server whose users are "tester", to whom `limits` apply, and "other"."""

    def __init__(self, start_server, directory, limits, env):
        self.directory, self.config, self.count = directory, directory / "outboard.ini", 0
        self.config.write_text(f"[user tester]\n{limits}\n")
        self.server = start_server("--config", self.config, env=env)
        self.other_link = self.server.invite("other")

    def puppet(self, api, link=None):
        self.count += 1
        return Puppet(self.server, api, link, self.directory / f"puppet{self.count}.log")

    def other(self, api):
        return self.puppet(api, self.other_link)

    def reload(self, text):
        """Returns the line that the log has on it."""
        known = len(self.server.log)
        self.config.write_text(text)
        self.server.process.send_signal(signal.SIGHUP)
        lines = lambda: [s for s in self.server.log[known:].splitlines() if " settings" in s]  # noqa: E731
        return wait_until(lines)[0]
