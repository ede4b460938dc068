"""What the gateway sees from outside, and programs that stop reading."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from limits_support import CHATTER, ENDLESS, memory_of
from support import is_running, process_status, wait_until

MIB = 1 << 20
CAP_SYS_NICE = 23


def cpu_ticks(pid):
    return sum(map(int, process_status(pid)[11:13]))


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


def test_a_worker_that_falls_silent_is_ended_but_an_idle_one_is_not(lab):
    lab = lab("kernel_time = 1s")
    idle, silent = lab.puppet("cuda"), lab.puppet("cuda")
    idle.check()
    silent.check()
    before = cpu_ticks(silent.worker)
    assert silent("launch", 4000, 5000000) == 0
    wait_until(lambda: cpu_ticks(silent.worker) > before + 30)
    os.kill(silent.worker, signal.SIGSTOP)
    wait_until(lambda: not is_running(silent.worker), 120)
    assert "was silent in the middle of its work" in silent.await_loss()
    idle.check()


@pytest.mark.parametrize("place", ["session", "cache"])
def test_files_are_limited(lab, tmp_path, place):
    lab = lab("disk_space = 8M\ncache_size = 4M", {"XDG_CACHE_HOME": tmp_path / "cache"})
    culprit, other = lab.puppet("opencl"), lab.other("opencl")
    [(session,)] = lab.server.query("SELECT id FROM sessions WHERE user = 'tester'")
    directory = {
        "session": lab.server.state / "sessions" / session.hex(),
        "cache": tmp_path / "cache/outboard/users/tester",
    }[place]
    (directory / "hoard").write_bytes(os.urandom(13 * MIB))
    assert "limit of 8 MiB (disk_space)" in culprit.await_loss()
    assert other("read") == (0, 0)


def test_the_cache_is_trimmed_while_sessions_run(lab, tmp_path):
    lab = lab("cache_size = 1M", {"XDG_CACHE_HOME": tmp_path / "cache"})
    bystander, builder = lab.puppet("opencl"), lab.puppet("opencl")
    # Its program is built, but its kernel not yet compiled for a launch.
    assert bystander("launch", 0, 10) == 0
    cache = tmp_path / "cache/outboard/users/tester"
    (cache / "programs-1" / "filler").write_bytes(os.urandom(2 * MIB))
    old = [path for path in cache.rglob("*") if path.is_file()]
    for path in old:
        os.utime(path, (0, time.time() - (60 if path.name == "filler" else 120)))

    seeds = iter(range(1000))
    wait_until(lambda: builder("build", 1, next(seeds)) or not any(map(Path.exists, old)), 120)
    assert not any(map(Path.exists, old))
    bystander.check()


def test_a_users_busy_sessions_share_one_portion_of_the_processors(lab):
    capabilities = re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[1]
    if os.geteuid() == 0 and not int(capabilities, 16) >> CAP_SYS_NICE & 1:
        pytest.skip("root lacks CAP_SYS_NICE, which it needs for workers with other uids")
    lab = lab()
    hogs, other = [lab.puppet("cuda") for _ in range(2)], lab.other("cuda")
    hogs[0].check()
    base = os.getpriority(os.PRIO_PROCESS, other.worker)
    for hog in hogs:
        assert hog("launch", 1, ENDLESS) == 0

    def is_lowered(hog):
        threads = [int(path.name) for path in Path(f"/proc/{hog.worker}/task").iterdir()]
        group = Path(f"/proc/{hog.worker}/autogroup")
        return {int((process_status(t) or [0] * 17)[16]) for t in threads} == {
            min(base + 3, 19)
        } and (not group.exists() or group.read_text().endswith("nice 3\n"))

    wait_until(lambda: all(map(is_lowered, hogs)), 120)
    other.check()
    assert os.getpriority(os.PRIO_PROCESS, other.worker) == base
    assert Path(f"/proc/{other.worker}/oom_score_adj").read_text() == "1000\n"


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
