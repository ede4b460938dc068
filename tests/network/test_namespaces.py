"""Programs across network namespaces, where packets vanish and addresses change."""

import contextlib
import os
import re
import signal
import subprocess
import time

import pytest
from counting import APIS, BACK, BROKE, Counter, count_outages
from namespaces import Network
from proxy import DOWN, UP, Proxy
from support import wait_until


@pytest.fixture
def network():
    try:
        made = Network()
    except OSError as error:
        pytest.skip(f"needs root and /dev/net/tun: {error}")
    with contextlib.closing(made):
        yield made


@pytest.fixture
def server(network, start_server):
    return network.server.call(start_server)


@pytest.mark.parametrize("api", APIS)
def test_a_program_goes_on_from_a_new_address(network, server, api):
    counter = network.client.call(Counter.on, server, api)
    network.change_address()
    counter.do("work 3")

    # Now in the middle of its work, and with a gap between the two networks.
    counter.tell("work 20")
    network.lost = {UP, DOWN}
    counter.tell("work 3")
    network.change_address()
    network.lost = set()
    counter.answer()
    counter.answer()
    assert count_outages(counter.finish()) >= 2


def test_a_link_that_loses_one_direction_comes_back(network, server):
    counter = network.client.call(Counter.on, server)
    network.lost = {UP}
    counter.tell("work 3")
    assert re.fullmatch(BROKE, counter.complaint())
    network.lost = set()
    counter.answer()
    assert re.fullmatch(BACK, counter.complaint())
    count_outages(counter.finish())


def test_a_name_is_followed_to_a_new_address_and_not_needed_for_the_old(network, server, tmp_path):
    (hosts := tmp_path / "hosts").write_text("127.0.0.2 lab.test\n")
    (resolver := tmp_path / "nsswitch.conf").write_text("hosts: files\n")
    for path in (hosts, resolver):
        mount = ["mount", "--bind", path, f"/etc/{path.name}"]
        network.client.call(subprocess.run, mount, check=True)

    def proxy_at(host):
        return contextlib.closing(network.server.call(Proxy, server.port, address=(host, 7000)))

    with proxy_at("127.0.0.2") as old, proxy_at("127.0.0.3") as new:
        link = server.link.replace(server.address, "lab.test:7000")
        counter = network.client.call(Counter.on, server, link=link)
        hosts.write_text("")
        old.cut()
        counter.do("work 3")
        hosts.write_text("127.0.0.3 lab.test\n")
        old.close()
        counter.do("work 3")
        assert new.sockets and count_outages(counter.finish()) >= 2


def test_the_lease_frees_those_who_vanish_but_not_those_who_idle_or_stop(network, server):
    """Both directly and behind a proxy, whose machine goes on answering TCP whatever happens."""

    def start(side, api="opencl", proxy=None):
        link = server.link_through(proxy.port) if proxy else None
        return side.call(Counter.on, server, api, link=link, env={"OUTBOARD_LEASE": 3})

    good, bad = (network.server.call(Proxy, server.port) for _ in range(2))
    staying = [start(network.server, proxy=proxy) for proxy in (None, good, None, good)]
    workers, stopped = server.worker_pids(), staying[2:]
    behind_proxy = start(network.server, proxy=bad)
    vanishing = [start(network.client, api) for api in (*APIS, "opencl")]

    # A stopped program's window fills. One that vanishes leaves data unacknowledged.
    os.kill(workers[2], signal.SIGSTOP)
    stopped[0].do("fetch 4000000")
    for counter in stopped:
        os.killpg(counter.process.pid, signal.SIGSTOP)
    os.kill(workers[2], signal.SIGCONT)
    time.sleep(1.5)  # so that they would be the first to be freed
    bad.outage = {UP, DOWN}
    bad.fall_silent(UP, DOWN)
    network.lost = {DOWN}
    vanishing[-1].do("fetch 4000000")
    for counter in vanishing:
        os.killpg(counter.process.pid, signal.SIGSTOP)

    wait_until(lambda: len(server.worker_pids()) <= len(workers), timeout=120)
    assert server.worker_pids() == workers
    network.lost, bad.outage = set(), set()
    for counter in (*stopped, *vanishing):
        os.killpg(counter.process.pid, signal.SIGCONT)
    for counter in staying:
        counter.do("work 3")
        count_outages(counter.finish())
    for counter in (behind_proxy, *vanishing):
        assert re.search("the session is lost: .*\nline .* returned", counter.finish(1))
    wait_until(lambda: server.log.count("longer than its lease") == 4)
    good.close()
    bad.close()
