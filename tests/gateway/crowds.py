"""Many sessions, at once or one after another. The tests choose how many."""

import os
import random
import re
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from operating import PLAIN_FAULTS, Tenant, await_no_sessions, metrics, sessions, started_tenant
from support import TIMEOUT, is_running, process_status, wait_until
from wire_client import KILL, Client, message

KIB = 1024
WAVE = 25  # programs that start together; more could outlast a log-in's patience on a busy machine
# A sanitizer's own memory swamps the gateway's. It looks for leaks itself when the gateway stops.
IS_SANITIZED = "ASAN_OPTIONS" in os.environ


def memory(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * KIB


def step_together(tenants):
    for tenant in tenants:
        tenant.tell()
    assert [tenant.answer() for tenant in tenants] == ["right"] * len(tenants)


def run_at_once(outboard, server, count):
    """Returns the most memory that the gateway ever had."""
    started_tenant(outboard, server.link).finish()  # so that the kernel is compiled only once
    await_no_sessions(server)
    tenants = []
    for first in range(0, count, WAVE):
        wave = [Tenant(outboard, server.link, seed) for seed in range(count)[first : first + WAVE]]
        step_together(wave)
        tenants += wave
    step_together(tenants)
    assert len(sessions(outboard, "--server", server.link)) == count
    assert metrics(server)["outboard_sessions"] == len(server.worker_pids()) == count
    for tenant in tenants:
        tenant.finish()
    await_no_sessions(server, TIMEOUT)
    return memory(server, "VmHWM")


class Churn:
    """A server, and ways for a session to go. Each returns the cause that must be recorded."""

    def __init__(self, outboard, start_server, tmp_path):
        self.outboard, self.cache = outboard, tmp_path / "cache"
        self.server = start_server(env=PLAIN_FAULTS | {"XDG_CACHE_HOME": self.cache})
        self.client, self.expected = Client.of(self.server.link), Counter()
        self.expected.update([self.compute()])  # so that the kernel is compiled only once

    def compute(self):
        started_tenant(self.outboard, self.server.link).finish()
        return "left"

    def leave(self):
        self.client.open().leave()
        return "left"

    def vanish(self):
        self.client.open(lease_ms=0).tls.close()
        return "left"

    def kill(self):
        session = self.client.open()
        assert (
            self.client.send(message(KILL, self.client.credentials + session.id))().kind == "ended"
        )
        session.tls.close()
        return "killed"

    def crash(self):
        session = self.client.open()
        [(worker,)] = self.server.query("SELECT pid FROM sessions WHERE id = ?", session.id)
        # A driver's handler may return in the hope that the fault repeats, as a real one would.
        wait_until(lambda: not is_running(worker) or send_fault(worker))
        session.tls.close()
        return "crashed"

    def withdraw(self):
        self.client.end(self.client.login())
        return "abandoned"

    def abandon(self):
        """Its worker waits for a minute."""
        assert self.client.login().kind == "welcome"
        return "abandoned"

    def run(self, shares, times):
        """Each way, as often as its share times `times`, in a seeded order and two at a time."""
        ways = [way for way, share in shares.items() for _ in range(share * times)]
        random.Random(times).shuffle(ways)
        with ThreadPoolExecutor(2) as pool:
            self.expected.update(pool.map(lambda way: getattr(self, way)(), ways))
        await_no_sessions(self.server, TIMEOUT)
        wait_until(lambda: not self.children())

    def children(self):
        """Whatever a worker leaves behind becomes the gateway's child."""
        statuses = (process_status(each.name) for each in Path("/proc").glob("[0-9]*"))
        return [each for each in statuses if each and int(each[1]) == self.server.process.pid]

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.server.process.pid}/fd"))

    def files(self):
        places = (self.server.state, self.cache, Path(self.outboard.env["TMPDIR"]))
        return {path for place in places for path in place.rglob("*")}

    def check(self, shares, first, then):
        """Asserts that a second run leaves nothing behind. Returns how much the heap grew in it."""
        self.run(shares, first)
        descriptors, files = self.descriptors(), self.files()
        heap = memory(self.server, "RssAnon")
        self.run(shares, then)

        wait_until(lambda: self.descriptors() <= descriptors)
        assert self.files() == files
        causes = self.server.query("SELECT cause, count(*) FROM sessions GROUP BY cause")
        assert dict(causes) == self.expected
        return memory(self.server, "RssAnon") - heap


def send_fault(pid):
    try:
        os.kill(pid, signal.SIGSEGV)
    except ProcessLookupError:
        return True
    return False
