"""What a session does not send, compile or spend."""

import re
import time
from pathlib import Path

import pytest
from support import BUILD, read_line, wait_until

CLWIRE = BUILD / "bench" / "clwire"
KIB, MIB = 1 << 10, 1 << 20


def traffic(result):
    """The bytes sent and received, from --stats."""
    return [
        int(re.search(rf"bytes {way} +(\d+)", result.stderr)[1]) for way in ("sent", "received")
    ]


def send_program(server, kib, link=None):
    result = server.run(CLWIRE, "program", kib, options=("--stats",), link=link)
    wait_until(lambda: not server.worker_pids())
    return traffic(result)[0]


@pytest.fixture
def caches(env, tmp_path):
    env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    return tmp_path / "cache" / "outboard" / "users"


def test_a_large_program_is_sent_and_compiled_once_for_each_user(caches, server):
    def compiled():
        return {path: path.stat().st_mtime_ns for path in (caches / "tester").rglob("*.so")}

    assert send_program(server, 500) > 400 * KIB
    first = compiled()
    assert send_program(server, 500) < 20 * KIB
    assert first and compiled() == first
    assert send_program(server, 500, link=server.invite("other")) > 400 * KIB

    # A damaged copy is noticed, and replaced.
    [copy] = (caches / "tester" / "programs-1").iterdir()
    copy.write_bytes(copy.read_bytes()[:-1] + b"!")
    assert send_program(server, 500) > 400 * KIB
    assert send_program(server, 500) < 20 * KIB


def size_of(directory):
    """0 if files are being deleted from it."""
    try:
        return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
    except FileNotFoundError:
        return 0


def test_the_cache_is_cut_to_its_size(caches, start_server, tmp_path):
    (config := tmp_path / "server.ini").write_text("cache_size = 1M\n")
    server = start_server("--config", config)
    for kib in (600, 601, 602):
        send_program(server, kib)
        wait_until(lambda: 0 < size_of(caches) <= MIB)


def test_a_slow_link_carries_a_drawing_compressed(server, slowlink):
    link = slowlink(server, "--mbit", 50).link
    result = server.run(CLWIRE, "pixels", 8, options=("--stats",), link=link)
    assert max(traffic(result)) < 6 * MIB


def test_the_private_server_moves_data_outside_its_socket(outboard):
    assert max(traffic(outboard("run", "--stats", CLWIRE, "noise", 16))) < MIB


def test_an_idle_session_wakes_no_thread_at_either_end(server):
    def worker_wakes():
        [worker] = server.worker_pids()
        statuses = (path.read_text() for path in Path(f"/proc/{worker}/task").glob("*/status"))
        return sum(int(re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", s)[1]) for s in statuses)

    program = server.spawn(CLWIRE, "idle", 3)
    assert read_line(program.stdout, timeout=120).startswith("idle_from")
    before = worker_wakes()
    time.sleep(1.5)
    assert worker_wakes() == before
    assert float(read_line(program.stdout).split()[1]) == 0
