"""Programs that know nothing of moves are moved for as long as they run."""

import os
import random
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from moving import CHECKS, MOVED, await_ready, ending, finish, go_on
from support import TIMEOUT, read_line, wait_until

PYOPENCL = "/usr/share/doc/python-pyopencl-doc/examples/test_{}.py"
# What may go wrong with a move that meets the start or the end of its program.
EXCUSES = "ending|no session|no such session|not connected|not a program's|shows where the session"


def keep_moving(lab, program):
    """Returns what the program said, and how often it was moved."""
    moves = 0
    with ThreadPoolExecutor() as pool:
        end = pool.submit(ending, program)
        while not end.done():
            for label, source in lab.sessions():
                target = "a" if source == "b" else "b"
                said = lab.outboard(
                    "move", label, "--to", target, "--timeout", TIMEOUT, status=None
                )
                assert MOVED.fullmatch(said.stdout) or re.search(EXCUSES, said.stderr), said.stderr
                moves += said.returncode == 0
            time.sleep(0.05)
    status, said = end.result()
    assert status == 0, said
    print(f"moved {moves} times")
    # A worker whose log-in was under way at the exit waits a minute for its client.
    wait_until(lambda: not lab.a.worker_pids() and not lab.b.worker_pids(), 120)
    return said, moves


@pytest.mark.parametrize(
    ("group", "servers"),
    [("memory", "a"), ("events", "a"), ("svm", "a"), ("spanning", "ab")],
)
def test_the_opencl_checks(lab, group, servers):
    keep_moving(lab, lab.start(CHECKS, group, on=servers))


@pytest.mark.parametrize(
    "test", ["failures_*", "shared_memory_*", "profiling_*", "images_*", "a_sub_*r_*"]
)
def test_what_has_arrived_can_leave_again(lab, test):
    lab.driver("b", "reordering own-clock")
    program = lab.check("moving", test)
    for target in "bab":
        lab.move(target)
    finish(program)


def test_a_busy_program_goes_on_and_off_shared_memory(lab):
    program = lab.check("travelling", "three_threads_*", on=["local"])
    for target in ["a", "local"] * 5:
        lab.move(target)
    finish(program)


def test_ffmpeg_makes_the_same_frames(lab):
    graph = "format=yuv420p,hwupload,unsharp_opencl,transpose_opencl,hwdownload,format=yuv420p"
    command = ["ffmpeg", "-v", "error", "-init_hw_device", "opencl=d:0.0", "-filter_hw_device", "d"]
    command += ["-nostdin", "-f", "lavfi", "-i", "testsrc2=s=320x240:r=10:d=20"]
    command += ["-vf", graph, "-f", "framemd5", "-"]
    direct = subprocess.check_output(command, env=lab.outboard.env, text=True, timeout=TIMEOUT)
    assert direct.count("\n0, ") == 200
    command.insert(command.index("-f"), "-re")
    said, moves = keep_moving(lab, lab.start(*command))
    assert said == direct and moves


@pytest.mark.parametrize("name", ["enqueue_copy", "arrays_in_structs"])
def test_pyopencls_own_tests(lab, name):
    command = ["/usr/bin/python3", "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    env = {"PYOPENCL_TEST": 0, "PYOPENCL_CTX": 0, "LSAN_OPTIONS": "detect_leaks=0"}
    said, moves = keep_moving(lab, lab.start(*command, PYOPENCL.format(name), env=env))
    assert " passed" in said and moves


BOTH_APIS = """
import ctypes, numpy, pyopencl as cl
cuda, words = ctypes.CDLL("libcuda.so.1"), numpy.arange(1 << 20, dtype="u4")
context, pointer, size = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_size_t(words.nbytes)
assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
assert not (cuda.cuCtxSetCurrent(context) or cuda.cuMemAlloc_v2(ctypes.byref(pointer), size))
assert not cuda.cuMemcpyHtoD_v2(pointer, words.ctypes, size)
queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()))
buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=~words)
input("ready\\n")
first, second = words * 0, words * 0
assert not cuda.cuMemcpyDtoH_v2(first.ctypes, pointer, size)
cl.enqueue_copy(queue, second, buffer)
assert (first == words).all() and (second == ~words).all()
"""


def test_both_sessions_of_a_process_move_at_once(lab):
    env = {"LSAN_OPTIONS": "detect_leaks=0"}
    program = lab.start("/usr/bin/python3", "-u", "-c", BOTH_APIS, env=env)
    assert await_ready(program), program.stderr.read()
    moves = [lab.outboard.start("move", label, "--to", "b") for label, _ in lab.sessions()]
    assert [ending(move)[0] for move in moves] == [0, 0]
    lab.await_empty("a")
    finish(program)


def test_a_move_outlasts_a_restart_of_both_gateways(lab):
    program = lab.check("moving", "a_small_*")
    label, _ = lab.only_session()
    move, worker = lab.stall_move("b", "stop-writing", "--timeout", TIMEOUT)
    lab.a.restart()
    lab.b.restart()
    status, said = ending(move)
    assert status == 1 and "`outboard sessions` shows" in said
    go_on(worker)
    wait_until(lambda: lab.sessions() == [(label, "b")])
    finish(program)


def test_a_stopped_program_is_not_moved_when_it_goes_on(lab):
    run = lab.start("sh", "-c", f"echo $$; exec {CHECKS} moving 'a_small_*'")
    pid = int(read_line(run.stdout))
    assert await_ready(run)
    label, _ = lab.only_session()
    os.kill(pid, signal.SIGSTOP)
    assert lab.refusal("b", "--timeout", 1) == "the program does not answer\n"
    logins = lab.b.log.count(label)
    go_on(pid)
    wait_until(lambda: lab.b.log.count(label) == logins + 2, TIMEOUT)
    assert lab.sessions() == [(label, "a")]
    wait_until(lambda: not lab.outboard("move", label, "--to", "b", status=None).returncode)
    finish(run)


def test_clblasts_own_test(lab):
    said, moves = keep_moving(lab, lab.start("clblast_test_xaxpy", "-q"))
    assert " 0 test(s) failed" in said and moves


def test_links_that_are_slow_and_keep_breaking(lab, slowlink):
    """Most moves meet a transfer half-way, and all meet cuts on both sides."""
    for name, seconds in (("a", 0.7), ("b", 0.9)):
        proxy = slowlink(lab.servers[name], "--mbit", 200, "--rtt", 4, "--cut-after", seconds)
        lab.outboard("join", proxy.link, "--name", f"{name}-far")
    program = lab.check("travelling", "three_threads_*", on=["a-far"])
    label, _ = lab.only_session()
    for target in ["b-far", "a-far"] * 5:
        command = ("move", label, "--to", target, "--server", "a", "--server", "b")
        wait_until(lambda command=command: not lab.outboard(*command, status=None).returncode, 120)
    finish(program)
    for name in "ab":
        lab.outboard("leave", f"{name}-far")


@pytest.mark.parametrize("seed", range(16))
def test_a_server_dies_at_some_moment_of_a_move(lab, seed):
    program = lab.check("moving", "a_small_*", env={"OUTBOARD_LEASE": 2})
    label, _ = lab.only_session()
    started = time.monotonic()
    lab.move("b")
    moment = random.Random(seed).uniform(0.3, 1) * (time.monotonic() - started)
    victim, other = ("a", "b") if seed % 2 else ("b", "a")

    move = lab.outboard.start("move", label, "--to", "a")
    time.sleep(moment)
    lab.servers[victim].kill()
    ending(move)
    status, said = ending(program, "\n")
    assert status == 0 or "the session is lost" in said, said
    assert "word " not in said
    lab.await_empty(other)
    print("survived" if status == 0 else "lost", victim)
