"""The limits that take seconds of work or of waiting to show."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from limits_support import ENDLESS, MIB, cpu_ticks
from support import is_running, process_status, wait_until

CAP_SYS_NICE = 23


def test_a_long_queue_of_short_kernels_is_not_one_long_kernel(lab, api):
    puppet = lab("kernel_time = 1s").puppet(api)
    puppet.check()
    count, seconds = 8, 0
    while seconds < 1.6:
        count = int(count * min(8, 1.9 / max(seconds, 0.01)))
        started = time.monotonic()
        assert (puppet("launch", count, 1000000), puppet("read")[1]) == (0, 0), puppet.errors
        seconds = time.monotonic() - started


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
