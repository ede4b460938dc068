"""The small versions of test_crowds_long.py."""

from crowds import Churn, run_at_once


def test_programs_at_once_all_get_right_results(outboard, server):
    run_at_once(outboard, server, 6)


def test_sessions_leave_nothing_however_they_end(outboard, start_server, tmp_path):
    shares = dict.fromkeys(["compute", "leave", "vanish", "kill", "crash", "withdraw"], 1)
    Churn(outboard, start_server, tmp_path).check(shares, 1, 2)
