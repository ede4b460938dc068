"""The lease and moves through ssh, where the worker sees only sshd."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

import pytest
from counting import APIS, count_outages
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


@pytest.mark.parametrize("api", APIS)
def test_a_program_moves_behind_ssh_and_resumes_there(outboard, server, start_server, gate, api):  # noqa: F811
    hidden = start_server()
    outboard("join", server.link, "--name", "near")
    counter = start_counter(outboard, api)
    [session] = json.loads(outboard("sessions", "--json").stdout)
    outboard("join", hidden.link, "--ssh", "gate")
    for target in ("gate", "near", "gate"):
        outboard("move", session["id"], "--to", target)
        counter.do("work 3")
        for pid in gate.running():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        counter.do("work 3")
    assert count_outages(counter.finish()) >= 2
    wait_until(lambda: not server.worker_pids() and not hidden.worker_pids())
