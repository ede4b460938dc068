"""What bench/resume runs: how long after a link's return a waiting program has its answer."""

import contextlib
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from counting import Counter, count_outages
from namespaces import Network
from proxy import DOWN, UP
from support import Outboard, Server, isolated_environment

ROUND_TRIPS = (0.002, 0.02, 0.1, 0.3)
SECONDS_OUT = (0.1, 0.5, 1, 2, 4, 8, 17)
# The directions that are lost, and whether the address has changed afterwards.
OUTAGES = {
    "Silent": ({UP, DOWN}, False),
    "Silent towards the server": ({UP}, False),
    "Silent towards the client": ({DOWN}, False),
    "Silent, then a new address": ({UP, DOWN}, True),
}


@contextlib.contextmanager
def counter_across(network):
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        outboard = Outboard(isolated_environment(directory / "home"))
        stack.callback(network.close)
        stack.callback(outboard.close)
        server = network.server.call(Server, outboard, directory)
        stack.callback(server.kill)
        counter = network.client.call(Counter.on, server)
        yield counter
        count_outages(counter.finish())


def longest_wait(round_trip, lost, moves):
    network, generator, waits = Network(round_trip), random.Random(round_trip), []
    with counter_across(network) as counter:
        for seconds in SECONDS_OUT:
            counter.do("tick 2")
            network.lost = lost
            counter.tell("tick 1")
            time.sleep(seconds * generator.uniform(1, 1.3))
            if moves:
                network.change_address()
            network.lost = set()
            returned = time.monotonic()
            counter.answer()
            waits.append(time.monotonic() - returned)
    return max(waits)


def main():
    with ThreadPoolExecutor(len(OUTAGES) * len(ROUND_TRIPS)) as pool:
        rows = {
            name: [pool.submit(longest_wait, round_trip, *outage) for round_trip in ROUND_TRIPS]
            for name, outage in OUTAGES.items()
        }
        print("| Round trip |", *(f"{1000 * each:g} ms |" for each in ROUND_TRIPS))
        print("|---|" + "--:|" * len(ROUND_TRIPS))
        for name, waits in rows.items():
            print(f"| {name} |", *(f"{wait.result():.2f} s |" for wait in waits))
        print("| The aim |", *(f"{1 + 4 * each:.2f} s |" for each in ROUND_TRIPS))


if __name__ == "__main__":
    main()
