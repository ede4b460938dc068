"""The gateway's memory and leaks, at the sizes that docs/server.md reports."""

from crowds import IS_SANITIZED, KIB, Churn, memory, run_at_once


def test_two_hundred_programs_at_once_fit_in_64_mib(outboard, server, capsys):
    peak = run_at_once(outboard, server, 200)
    with capsys.disabled():
        print(f"gateway's peak: {peak // KIB} KiB")
    assert IS_SANITIZED or peak < 64 * KIB * KIB


def test_ten_thousand_sessions_leak_nothing(outboard, start_server, tmp_path, capsys):
    shares = {
        "compute": 2,
        "leave": 43,
        "vanish": 10,
        "kill": 20,
        "crash": 15,
        "withdraw": 7,
        "abandon": 3,
    }
    churn = Churn(outboard, start_server, tmp_path)
    growth = churn.check(shares, 20, 80)
    with capsys.disabled():
        print(f"ends: {dict(churn.expected)}; descriptors: {churn.descriptors()}")
        print(f"growth: {growth // KIB} KiB; peak: {memory(churn.server, 'VmHWM') // KIB} KiB")
    # The smallest block that malloc() gives is 32 bytes.
    assert IS_SANITIZED or growth < 32 * 8000
