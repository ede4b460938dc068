"""Connections that are cut at seeded byte positions."""

import collections
import contextlib
import random

import pytest
from counting import APIS, Counter, count_outages
from proxy import DOWN, UP, Cut, Proxy

PREAMBLE_BYTES = 24
# With OpenSSL 3.0. Were they longer, some cuts would only be counted under the wrong heading.
HANDSHAKE_BYTES = {UP: 450, DOWN: 750}


def seeded_cut(generator):
    direction, resets = generator.choice((UP, DOWN)), generator.random() < 0.5
    opening, kind = HANDSHAKE_BYTES[direction], generator.random()
    if kind < 0.08:
        return Cut(UP, generator.randrange(PREAMBLE_BYTES + 1), resets)
    if kind < 0.3:
        return Cut(direction, generator.randrange(PREAMBLE_BYTES + 1, opening), resets)
    return Cut(direction, opening + int(2 ** generator.uniform(4, 20)), resets)


def place_of(cut):
    if cut.position <= PREAMBLE_BYTES:
        return "preamble"
    part = "handshake" if cut.position < HANDSHAKE_BYTES[cut.direction] else "frames"
    return f"{part} {'up' if cut.direction == UP else 'down'}"


def count_through_cuts(server, api, wanted, tmp_path):
    """One session bears them all. A quarter of its questions to the gateway are cut as well."""
    data, calls = random.Random(api), random.Random(1)

    def plan(is_data):
        if is_data:
            return seeded_cut(data)
        return Cut(DOWN, calls.randrange(900)) if calls.random() < 0.25 else Cut()

    log = tmp_path / "errors"
    with contextlib.closing(Proxy(server.port)) as proxy, log.open("w") as errors:
        counter = Counter.on(server, api, link=server.link_through(proxy.port), stderr=errors)
        proxy.plan = plan
        proxy.cut()
        while len(cuts := [cut for is_data, cut in proxy.cuts if is_data]) < wanted:
            launches = counter.do("work 5")
        proxy.plan = lambda is_data: Cut()
        proxy.cut()
        counter.do("work 1")
        counter.finish()
    places, outages = collections.Counter(map(place_of, cuts)), count_outages(log.read_text())
    print(f"{api}: {len(cuts)} cuts, {dict(places)}; {outages} outages; {launches} launches")
    assert len(places) == 5 and outages > wanted / 10


@pytest.mark.parametrize("api", APIS)
def test_a_counting_kernel_is_exact_through_60_cuts(shared_server, api, tmp_path):
    count_through_cuts(shared_server, api, 60, tmp_path)


def start_through_cuts(server, seed):
    """The log-in is cut three times, and the first connection twice."""
    generator = random.Random(seed)
    plans = {
        False: [Cut(direction, generator.randrange(1, 550)) for direction in (UP, DOWN)]
        + [Cut(DOWN, 1500)],  # in the welcome
        True: [Cut(direction, generator.randrange(1, 500)) for direction in (UP, DOWN)],
    }
    expected = sum(map(len, plans.values()))
    proxy = Proxy(server.port, lambda is_data: plans[is_data].pop(0) if plans[is_data] else Cut())
    with contextlib.closing(proxy):
        counter = Counter.on(server, APIS[seed % 2], link=server.link_through(proxy.port))
        count_outages(counter.finish())
    assert len(proxy.cuts) == expected


@pytest.mark.parametrize("seed", range(2))
def test_cuts_in_the_log_in_and_the_first_connection_are_survived(shared_server, seed):
    start_through_cuts(shared_server, seed)
