"""What the gateway sees from outside, and programs that stop reading."""

import contextlib
import os
import time
from pathlib import Path

import pytest
from limits_support import CHATTER, ENDLESS, MIB, cpu_ticks, memory_of
from support import wait_until


def test_the_largest_session_goes_when_a_user_takes_too_much_of_the_machines_memory(lab, api):
    lab = lab("device_memory = unlimited")
    small, large, other = lab.puppet(api), lab.puppet(api), lab.other(api)
    limit = (memory_of(small.worker) + memory_of(large.worker)) // MIB + 100
    assert "again" in lab.reload(f"[user tester]\nhost_memory = {limit}M")
    assert other("allocate", 200, 1) == 0
    large("allocate", 200, 1)
    assert "(host_memory)" in large.await_loss()
    assert small("read") == other("read") == (0, 0)


def test_processor_time_is_limited_also_for_a_session_that_outlived_its_gateway(lab):
    lab = lab("kernel_time = unlimited")
    culprit, other = lab.puppet("cuda"), lab.other("cuda")
    assert culprit("launch", 1, ENDLESS) == 0
    lab.config.write_text("[user tester]\ncpu_time = 1s")
    lab.server.restart()
    other.check()
    assert "more processor time than your limit of 1 s (cpu_time)" in culprit.await_loss()
    other.check()


@pytest.mark.parametrize("place", ["session", "cache"])
def test_files_are_limited(lab, tmp_path, place):
    lab = lab("disk_space = 8M\ncache_size = 4M", {"XDG_CACHE_HOME": tmp_path / "cache"})
    culprit, other = lab.puppet("opencl"), lab.other("opencl")
    [(session,)] = lab.server.query("SELECT id FROM sessions WHERE user = 'tester'")
    directory = {
        "session": lab.server.state / "sessions" / session.hex(),
        "cache": tmp_path / "cache/outboard/users/tester",
    }[place]
    while not culprit("read")[1]:
        with contextlib.suppress(FileNotFoundError), (directory / "hoard").open("ab") as hoard:
            assert hoard.tell() < 2000 * MIB
            hoard.write(os.urandom(MIB))
        time.sleep(0.05)
    assert "limit of 8 MiB (disk_space)" in culprit.await_loss()
    assert other("read") == (0, 0)


def test_a_cache_that_was_too_large_already_ends_no_session(lab, tmp_path):
    (cache := tmp_path / "cache/outboard/users/tester").mkdir(parents=True)
    (cache / "earlier").write_bytes(os.urandom(13 * MIB))
    lab = lab("disk_space = 8M\ncache_size = 1M", {"XDG_CACHE_HOME": tmp_path / "cache"})
    # The gateway has finished a round once it has seen a later session.
    puppets = []
    for _ in range(2):
        puppets.append(lab.puppet("opencl"))
        wait_until(
            lambda: Path(f"/proc/{puppets[-1].worker}/oom_score_adj").read_text() == "1000\n"
        )
    assert puppets[0]("read") == (0, 0)


def await_standstill(worker):
    """Returns once the worker has stopped using the processors."""
    ticks = [-1]
    wait_until(
        lambda: time.sleep(0.3) or ticks.append(cpu_ticks(worker)) or ticks[-1] == ticks[-2], 120
    )


def test_a_kernel_that_prints_without_end_waits_for_its_reader(lab):
    lab = lab()
    culprit, other = lab.puppet("cuda"), lab.other("cuda")
    culprit.check()
    before = memory_of(culprit.worker)
    # Nobody reads the program's output, so the program soon stops reading too.
    culprit.tell("launch", 1, CHATTER)
    assert culprit.process.stdout.read(1000)
    other.check()
    await_standstill(culprit.worker)
    assert memory_of(culprit.worker) < before + 200 * MIB


def test_reads_that_are_never_taken_stay_bounded(lab):
    lab = lab()
    culprit, other = lab.puppet("opencl"), lab.other("opencl")
    assert culprit("allocate", 4) == 0
    before = memory_of(culprit.worker)
    assert culprit("gate", 1) == culprit("queue_reads", 1000, 4 * MIB) == 0
    assert culprit("open_and_stop") == 0
    assert other("allocate", 4) == 0
    await_standstill(culprit.worker)
    assert memory_of(culprit.worker) < before + 1500 * MIB
