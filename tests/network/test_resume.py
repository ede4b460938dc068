"""What a program and its user see of silence, restarts and the lease."""

import contextlib
import os
import re
import signal
from pathlib import Path

import pytest
from counting import APIS, BACK, BROKE, Counter, count_outages
from proxy import DOWN, UP, Proxy
from support import process_status, wait_until

LOST = r"outboard: \S+: the session is lost: "
API_ERROR = r"line \d+: c[lu].* returned -?\d+, not 0\n"


def connections_to(port):
    """The local addresses of those that are established."""
    return set(re.findall(rf"(\w+:\w+) 0100007F:{port:04X} 01", Path("/proc/net/tcp").read_text()))


@pytest.fixture
def proxy(server):
    with contextlib.closing(Proxy(server.port)) as started:
        started.link = server.link_through(started.port)
        yield started


@pytest.mark.parametrize("api", APIS)
def test_a_connection_that_falls_silent_either_way_is_replaced(server, proxy, api):
    counter = Counter.on(server, api, link=proxy.link)
    for directions in ((UP,), (DOWN,), (UP, DOWN)):
        proxy.fall_silent(*directions)
        counter.do("work 3")
    assert count_outages(counter.finish()) >= 3


def test_an_outage_that_leaves_handshakes_half_finished_costs_two_lines(server, proxy):
    counter = Counter.on(server, link=proxy.link)
    proxy.outage = {DOWN}
    proxy.fall_silent(DOWN)
    counter.tell("work 3")
    assert re.fullmatch(BROKE, counter.complaint())
    proxy.outage = set()
    counter.answer()
    assert re.fullmatch(BACK, counter.complaint())
    count_outages(counter.finish())


def test_a_worker_that_was_only_held_up_keeps_its_connection(server):
    counter = Counter.on(server)
    before = connections_to(server.port)
    [worker] = server.worker_pids()
    os.kill(worker, signal.SIGSTOP)
    wait_until(lambda: process_status(worker)[0] == "T")
    counter.tell("work 3")
    assert re.fullmatch(BROKE, counter.complaint())
    os.kill(worker, signal.SIGCONT)
    counter.answer()
    assert re.fullmatch(BACK, counter.complaint())
    assert before & connections_to(server.port)
    count_outages(counter.finish())


def test_a_session_resumes_through_a_restarted_gateway(server, proxy):
    counter = Counter.on(server, link=proxy.link)
    server.stop()
    proxy.cut()
    assert re.fullmatch(BROKE, counter.complaint())
    server.start()
    counter.do("work 3")
    assert re.fullmatch(BACK, counter.finish())


def test_a_dead_worker_gives_the_api_error_and_its_cause(server):
    counter = Counter.on(server)
    server.kill_workers()
    assert re.fullmatch(f"({BROKE})?{LOST}.*signal 9.*\n{API_ERROR}", counter.finish(1))


@pytest.mark.parametrize("api", APIS)
def test_a_dead_server_gives_the_api_error_once_the_lease_is_over(server, api):
    counter = Counter.on(server, api, env={"OUTBOARD_LEASE": 1})
    server.kill()
    assert re.fullmatch(f"{BROKE}{LOST}gave up after .*\n{API_ERROR}", counter.finish(1))


def test_a_path_that_passes_only_handshakes_does_not_renew_the_lease(server, proxy):
    counter = Counter.on(server, link=proxy.link, env={"OUTBOARD_LEASE": 2})
    proxy.turns = 2
    proxy.cut()
    assert re.fullmatch(f"{BROKE}{LOST}gave up after .*\n{API_ERROR}", counter.finish(1))
    assert proxy.cuts


def test_a_worker_ends_with_its_program(server):
    Counter.on(server).finish()
    wait_until(lambda: not server.worker_pids(), timeout=20)
    wait_until(lambda: "the program left" in server.log)
