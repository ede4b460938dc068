"""Whole sessions with several threads in the program, on the real drivers.

Any build checks the results. .ci/run also runs this under ThreadSanitizer.
"""

import json
import re
import subprocess

import pytest
from support import BUILD, TIMEOUT, read_line, wait_until

PROGRAM = BUILD / "tests" / "faults" / "threaded-session"
APIS = ("opencl", "cuda")


def start(outboard, api):
    """Its threads go on working until finish()."""
    program = outboard.start(
        "run", "--server", "first", "--", PROGRAM, api, 0, 3, stdin=subprocess.PIPE
    )
    assert read_line(program.stdout, TIMEOUT) == "working\n", program.communicate()[1]
    return program


def finish(program):
    errors = program.communicate("", timeout=TIMEOUT)[1]
    assert program.returncode == 0, errors
    assert not re.search(r"\w+Sanitizer", errors), errors


def move(outboard, to):
    [session] = wait_until(lambda: len(found := sessions(outboard)) == 1 and found)
    outboard("move", session, "--to", to, "--timeout", TIMEOUT)


def sessions(outboard):
    return [session["id"] for session in json.loads(outboard("sessions", "--json").stdout)]


@pytest.mark.parametrize("api", APIS)
def test_threads_work_on_through_a_cut_a_restart_and_a_move(outboard, start_server, slowlink, api):
    first, second = start_server(), start_server()
    proxy = slowlink(first)
    outboard("join", proxy.link, "--name", "first")
    outboard("join", second.link, "--name", "second")
    program = start(outboard, api)

    first.restart()
    proxy.stop()
    slowlink(first, port=proxy.port)
    move(outboard, "second")
    finish(program)
    wait_until(lambda: not first.worker_pids() and not second.worker_pids())
