"""The lease through ssh, where the worker sees only sshd."""

import os
import signal
import time
from pathlib import Path

from proxy import DOWN, UP
from support import wait_until
from test_ssh import gate, pytestmark, sshd, start_counter  # noqa: F401


def program_of(counter):
    """`run` starts it last."""
    pid = counter.process.pid
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[-1])


def test_a_stopped_program_keeps_its_session_until_its_link_is_gone(outboard, server, gate):  # noqa: F811
    outboard("join", server.link, "--ssh", "gate")
    counter = start_counter(outboard, env={"OUTBOARD_LEASE": 2})
    wait_until(lambda: len(server.worker_pids()) == 1)
    os.kill(program_of(counter), signal.SIGSTOP)
    time.sleep(20)
    assert server.worker_pids() and gate.logins == 2

    gate.proxy.outage = {UP, DOWN}
    gate.proxy.fall_silent(UP, DOWN)
    wait_until(lambda: not server.worker_pids(), timeout=60)
    os.kill(program_of(counter), signal.SIGCONT)
    assert "the session is lost" in counter.finish(1)
