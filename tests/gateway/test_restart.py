"""Real programs, across restarts of their gateway."""

import signal

import pytest
from operating import PLAIN_FAULTS, await_no_sessions, sessions, started_tenant, usage
from support import wait_until


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_program_whose_link_is_cut_during_a_restart_goes_on(outboard, server, slowlink, how):
    proxy = slowlink(server)
    tenant = started_tenant(outboard, proxy.link)
    [before] = sessions(outboard, "--server", server.link)
    server.stop(how)
    assert tenant.step() == "right"

    proxy.close()
    tenant.tell()
    server.start()
    slowlink(server, port=proxy.port)
    assert tenant.answer() == "right"
    [after] = sessions(outboard, "--server", server.link)
    assert (after["id"], after["memory_bytes"]) == (before["id"], before["memory_bytes"])

    tenant.finish()
    await_no_sessions(server)
    [record] = usage(server)
    assert record["cause"] == "left" and record["resumes"] >= 1 and record["cpu_seconds"] > 0


def test_the_crash_of_an_adopted_worker_is_reported_as_one(outboard, start_server):
    server = start_server(env=PLAIN_FAULTS)
    tenant = started_tenant(outboard, server.link)
    server.restart()
    assert tenant.step("crash") == "error"
    assert "crashed on the server (Segmentation fault)" in tenant.finish()[-1]
    await_no_sessions(server)
    assert [record["cause"] for record in usage(server)] == ["crashed"]


def test_a_program_that_leaves_while_the_gateway_is_down_is_accounted_for(outboard, server):
    tenant = started_tenant(outboard, server.link)
    server.stop()
    tenant.finish()
    wait_until(lambda: not server.worker_pids())
    server.start()
    [record] = usage(server)
    assert (record["cause"], record["reason"]) == ("left", "the program left")
    assert record["bytes_out"] > 0 and record["cpu_seconds"] > 0
