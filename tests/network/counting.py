"""Drives counter.c, which fails if any command is lost or repeated."""

import re
import subprocess

from support import BUILD, TIMEOUT, read_line

APIS = ("opencl", "cuda")
BROKE = r"outboard: \S+: the connection broke \(.+\); trying again for up to \d+ s\n"
BACK = r"outboard: \S+: the connection is back\n"


def counter_of(api):
    return BUILD / "tests" / "network" / f"counter-{api}"


def count_outages(errors):
    """Asserts that the user saw one line at each outage's start, one at its end, and no other."""
    assert re.fullmatch(f"({BROKE}{BACK})*", errors), errors
    return errors.count("\n") // 2


class Counter:
    def __init__(self, process):
        self.process = process

    @classmethod
    def on(cls, server, api="opencl", **options):
        """Returns once the program has had a first result."""
        counter = cls(server.spawn(counter_of(api), stdin=subprocess.PIPE, **options))
        counter.do("tick 1")
        return counter

    def tell(self, command):
        self.process.stdin.write(command + "\n")
        self.process.stdin.flush()

    def answer(self):
        line = read_line(self.process.stdout, TIMEOUT)
        assert line, self.process.communicate()[1]
        return int(line)

    def do(self, command):
        self.tell(command)
        return self.answer()

    def complaint(self):
        return read_line(self.process.stderr, TIMEOUT)

    def finish(self, status=0):
        """Returns what is left of its standard error."""
        errors = self.process.communicate(timeout=TIMEOUT)[1]
        assert self.process.returncode == status, errors
        return errors
