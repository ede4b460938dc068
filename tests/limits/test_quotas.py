"""The limits that a worker keeps to by itself."""

import json
import os
import signal
import time

import pytest
from limits_support import CRASH, ENDLESS, OUT_OF_MEMORY
from support import BUILD, is_running, wait_until

TWO_DEVICES = {"POCL_DEVICES": "pthread basic"}


def devices_of(server, link=None):
    listed = server.outboard("devices", "--json", env={"OUTBOARD_SERVERS": link or server.link})
    return sorted(json.loads(listed.stdout), key=lambda device: device["id"])


def test_a_user_sees_only_their_devices_and_those_keep_their_numbers(lab):
    lab = lab("devices = 1\ndevice_memory = 64M", TWO_DEVICES)
    _, second = devices_of(lab.server, lab.other_link)
    [only] = devices_of(lab.server)
    assert (only["id"], only["name"]) == (second["id"], second["name"])
    assert (only["apis"], only["memory_bytes"]) == (["cuda", "opencl"], 64 << 20)
    for api in ("opencl", "cuda"):
        puppet = lab.puppet(api)
        assert puppet("allocate", 1) == 0
        assert puppet("allocate", 63) == OUT_OF_MEMORY[api]
    assert [device["load"] for device in devices_of(lab.server, lab.other_link)] == [0, 2]


def test_a_user_with_no_device_is_told_why(lab):
    result = lab("devices = none").server.run("true", status=125)
    assert "allow you none of the server's devices (devices)" in result.stderr


def test_a_second_user_halves_the_memory_that_each_may_have(server):
    [alone] = devices_of(server)
    server.invite("other")
    [shared] = devices_of(server)
    assert shared["memory_bytes"] == pytest.approx(alone["memory_bytes"] / 2, abs=1 << 20)


def test_device_memory_is_limited_over_all_of_a_users_sessions(lab, api):
    lab = lab("device_memory = 256M")
    first, second, other = lab.puppet("opencl"), lab.puppet(api), lab.other(api)
    assert second("memory")[:2] == (256, 256)
    assert first("allocate", 150) == 0
    if api == "cuda":
        assert 90 <= second("memory")[2] <= 106
        query = ("--query-gpu=memory.total,memory.free", "--format=csv,noheader,nounits")
        total, free = map(int, lab.server.run("nvidia-smi", *query).stdout.split(","))
        assert total == 256 and 90 <= free <= 106

    # The sums need no gateway.
    lab.server.stop()
    assert second("allocate", 150) == OUT_OF_MEMORY[api]
    wait_until(lambda: "limit of 256 MiB on that device (device_memory)" in second.errors)
    assert other("allocate", 300) == 0
    assert second("allocate", 80) == 0

    # Memory comes back when it is freed, and when its worker dies.
    assert first("free") == second("free") == 0
    for _ in range(3):
        assert (second("allocate", 200), second("free")) == (0, 0)
    assert first("allocate", 150) == 0
    os.kill(first.worker, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{first.worker}/fd/0"))
    wait_until(lambda: (second("allocate", 200), second("free")) == (0, 0))


def test_cuda_arrays_mapped_memory_and_the_heap_count_too(lab):
    puppet = lab("device_memory = 256M").puppet("cuda")
    assert puppet("heap", 200) == puppet("heap", 50) == 0
    assert puppet("array", 100) == puppet("map", 70) == 0
    assert [puppet(how, 100) for how in ("array", "map", "allocate", "heap")] == [2, 2, 2, 2]
    puppet.check()


def test_memory_that_cuda_may_take_unasked_is_kept_from_the_users_other_sessions(lab):
    lab = lab("device_memory = 2G")
    promised, greedy = lab.puppet("cuda"), lab.puppet("cuda")
    taken = sum(size for size in (1024, 512, 256, 128, 64, 32, 16) if not greedy("allocate", size))
    assert promised("allocate", 32) == 0
    assert 2048 * 7 // 8 <= taken <= 2048 - 32


def test_too_many_objects_end_the_session_that_makes_them(lab, api):
    lab = lab("objects = 300")
    first, second, other = lab.puppet(api), lab.puppet(api), lab.other(api)
    assert first("objects", 1000, 0) == first("objects", 200, 1) == other("objects", 400, 1) == 0
    assert first("read") == other("read") == (0, 0)
    second("objects", 200, 1)
    assert "limit of 300 objects (objects)" in second.await_loss()
    assert first("read") == (0, 0)


def test_an_endless_kernel_is_ended_and_harms_nobody(lab, api):
    lab = lab("kernel_time = 1s")
    culprit, other = lab.puppet(api), lab.other(api)
    assert culprit("launch", 1000, 10) == culprit("launch_aside", 1, ENDLESS) == 0
    other.check()
    # Short kernels that go on finishing beside it are no cover.
    wait_until(lambda: culprit("launch", 1, 10) or culprit("read")[1])
    assert "a kernel ran for longer than your limit of 1 s (kernel_time)" in culprit.await_loss()
    wait_until(lambda: not is_running(culprit.worker))
    other.check()


def test_kernels_are_timed_by_events_with_nvidias_driver(lab, tmp_path):
    """The portable driver stands in for it. Its compiling then counts as running."""
    (drivers := tmp_path / "drivers").mkdir()
    (drivers / "libcuda.so.1").symlink_to(BUILD / "libexec/outboard/liboutboard-portable.so")
    lab = lab("kernel_time = 1s", {"OUTBOARD_CUDA_DRIVER": "nvidia", "LD_LIBRARY_PATH": drivers})
    other = lab.other("cuda")
    assert other("launch_aside", 100, 10) == other("launch", 100, 10) == 0
    assert other("read")[1] == 0
    culprit = lab.puppet("cuda")
    culprit("launch", 1, ENDLESS)
    assert "a kernel ran for longer than your limit of 1 s (kernel_time)" in culprit.await_loss()
    assert other("read")[1] == 0


def test_waiting_for_a_user_event_is_not_running(lab):
    puppet = lab("kernel_time = 1s").puppet("opencl")
    assert [puppet("launch", 1, 10), puppet("gate", 1), puppet("launch", 1, 10)] == [0, 0, 0]
    time.sleep(2)
    assert (puppet("gate", 0), puppet("read")) == (0, (20, 0))


def test_a_hung_compiler_is_ended_and_harms_nobody(lab):
    lab = lab("compile_time = 500ms")
    culprit, other = lab.puppet("opencl"), lab.other("opencl")
    culprit.tell("build_for_ever")
    other.check()
    assert culprit.answer() != 0
    assert "compiler ran for longer than your limit of 500 ms (compile_time)" in culprit.errors


def test_compiling_for_cuda_is_limited_too(lab, tmp_path):
    puppet = lab("compile_time = 1ms", {"XDG_CACHE_HOME": tmp_path / "cold"}).puppet("cuda")
    puppet("launch", 1, ENDLESS)
    assert "compiler ran for longer than your limit of 1 ms (compile_time)" in puppet.await_loss()


def test_a_crashing_kernel_harms_nobody(lab, api):
    lab = lab()
    culprit, other = lab.puppet(api), lab.other(api)
    assert other("launch", 100, 1000) == culprit("launch", 1, CRASH) == 0
    assert culprit("read")[1] != 0
    assert other("read") == (100000, 0)
