"""The gateway's limits on time."""

import contextlib
import time

from support import wait_until
from wire_client import Client, is_closed


def test_silent_and_slow_strangers_are_dropped_but_idle_sessions_are_not(server):
    client = Client.of(server.link)
    session, silent, slow = client.open(), client.connect(), client.https().sock
    slow.sendall(b"POST /v1/call HTTP/1.1\r\nSlow: ")
    sent = 0
    with contextlib.suppress(OSError):
        while sent < 120:
            sent += slow.send(b"x")
            time.sleep(0.25)
    assert sent < 120
    assert is_closed(silent)
    session.check()


def test_a_session_ends_with_its_lease(server):
    client = Client.of(server.link)
    session = client.open(lease_ms=1)
    session.tls.close()
    wait_until(lambda: not server.worker_pids())
    assert "longer than its lease" in client.query(session).reason
