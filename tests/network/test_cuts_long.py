"""test_cuts.py at full size. Run with -s, it prints the counts."""

import pytest
from counting import APIS, Counter
from test_cuts import count_through_cuts, start_through_cuts


@pytest.mark.parametrize("api", APIS)
def test_a_counting_kernel_is_exact_through_1000_cuts(server, api, tmp_path):
    count_through_cuts(server, api, 1000, tmp_path)


@pytest.mark.parametrize("seed", range(2, 22))
def test_cuts_in_the_log_in_and_the_first_connection_are_survived(server, seed):
    start_through_cuts(server, seed)


def test_a_client_that_is_refused_gives_up_early_and_says_how_to_wait_longer(server):
    counter = Counter.on(server)
    server.kill()
    assert "; OUTBOARD_LEASE sets a longer wait\n" in counter.finish(1)
