"""CUDA programs built by plain nvcc, run through Outboard."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from support import BUILD, TIMEOUT, read_line, wait_until

HERE = BUILD / "tests" / "cuda"
PROGRAMS = HERE / "programs"
SCENARIOS = HERE / "scenarios"
PRELOAD = BUILD / "lib" / "outboard" / "liboutboard-preload.so"


def round_trips(result):
    """From --stats, for each of the program's calls that had any."""
    rows = re.findall(r"^  (cu\w+) +(\d+) +\d+ +[\d.]+$", result.stderr, re.MULTILINE)
    return {name: int(count) for name, count in rows if count != "0"}


def figure(result, name):
    return int(re.search(rf"^  {name} +(\d+)$", result.stderr, re.MULTILINE)[1])


@pytest.mark.parametrize(
    ("program", "checks"),
    [
        ("textbook", 5),
        ("calls", 5),
        ("cooperation", 7),
        ("memory", 14),
        ("streams", 13),
        ("driver", 9),
        ("solver-shared", 1),
    ],
)
def test_program_passes_through_tls(shared_server, program, checks):
    result = shared_server.run(PROGRAMS / program)
    assert result.stdout.count("ok ") == checks
    assert "not supported" not in result.stderr


@pytest.mark.parametrize(("program", "checks"), [("textbook", 5), ("memory", 14)])
def test_program_passes_on_the_private_server(outboard, program, checks):
    assert outboard("run", PROGRAMS / program).stdout.count("ok ") == checks


def test_500_launches_and_a_read_wait_once(shared_server):
    one, four = (shared_server.run(PROGRAMS / "solver", n, options=["--stats"]) for n in (1, 4))
    assert round_trips(one) == {"cudaLaunchKernel": 1, "cudaMemcpy": 1}
    assert round_trips(four) == {"cudaLaunchKernel": 1, "cudaMemcpy": 4}
    assert figure(one, "round trips") <= 8
    assert figure(four, "calls") - figure(one, "calls") == 3 * (2 * 500 + 1)


def test_only_a_module_and_a_synchronisation_wait(shared_server):
    result = shared_server.run(SCENARIOS, "waits", options=["--stats"])
    assert round_trips(result) == {"cudaLaunchKernel": 1, "cudaDeviceSynchronize": 1}


def test_reads_just_outside_an_array_are_forgiven(shared_server):
    assert shared_server.run(SCENARIOS, "overread").stderr == ""


def test_managed_memory_moves_only_changed_pages(shared_server):
    result = shared_server.run(SCENARIOS, "sparse_managed", options=["--stats"])
    assert round_trips(result) == {"cudaLaunchKernel": 1, "cudaDeviceSynchronize": 20}
    assert figure(result, "bytes sent") < 5 << 20  # of which 4 MiB go once
    assert figure(result, "bytes received") < 200 << 10


@pytest.mark.parametrize("scenario", ["bad_shape", "churn", "free_beside_kernel"])
def test_program_goes_on_after(shared_server, scenario):
    shared_server.run(SCENARIOS, scenario)


def test_program_goes_on_after_a_fork(shared_server):
    env = {"ASAN_OPTIONS": "detect_leaks=0"}  # the child lacks the threads that hold some memory
    shared_server.run(SCENARIOS, "forked", env=env)


@pytest.mark.parametrize("scenario", ["print_and_free", "print_and_upload"])
def test_exit_awaits_kernels_that_cuda_would_have(shared_server, scenario):
    assert shared_server.run(SCENARIOS, scenario).stdout == "hello\n"


def test_exit_awaits_no_other_kernel(shared_server):
    shared_server.run(SCENARIOS, "abandon_kernel")


def test_fault_is_an_illegal_address_until_a_reset(start_server, outboard):
    env = {"ASAN_OPTIONS": "handle_segv=0:detect_leaks=0"}  # lets the worker die of it
    assert "--memcheck" in start_server(env=env).run(SCENARIOS, "fault").stderr
    outboard("run", SCENARIOS, "fault", env=env)


@pytest.mark.skipif(
    bool(os.environ.get("OUTBOARD_TEST_PRELOAD")), reason="a sanitizer moves the server's windows"
)
def test_allocations_wait_where_no_window_is_free(shared_server):
    result = shared_server.run(SCENARIOS, "no_window", options=["--stats"])
    assert round_trips(result)["cudaMalloc"] == 1


def test_static_destructor_can_launch(shared_server):
    assert shared_server.run(SCENARIOS, "destructor").stdout == "ok works\n"


def test_killed_worker_is_an_error_until_a_reset(server):
    program = server.spawn(SCENARIOS, "killed", stdin=subprocess.PIPE)
    assert read_line(program.stdout, TIMEOUT) == "ready\n"
    server.kill_workers()
    errors = program.communicate("\n", timeout=TIMEOUT)[1]
    assert program.returncode == 0, errors
    assert errors.count("outboard:") == 1


def test_unsupported_call_is_named_once(shared_server):
    result = shared_server.run(SCENARIOS, "unsupported_call")
    assert result.stderr == "outboard: cudaIpcGetMemHandle is not supported\n"


def test_unsupported_instruction_is_named(start_server):
    server = start_server(env={"OUTBOARD_CUDA_DRIVER": "portable"})
    assert "%pm0" in server.run(SCENARIOS, "unsupported_instruction").stderr


def test_operator_is_told_of_a_broken_nvidia_driver(start_server, tmp_path):
    source = "int cuInit(unsigned flags) { return 803; }"  # CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
    command = ["cc", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    server = start_server(env={"LD_LIBRARY_PATH": str(tmp_path)})
    server.run(SCENARIOS, "works")
    warning = "using the portable CUDA driver: libcuda.so.1 cannot start.*803"
    wait_until(lambda: re.search(warning, server.log))


def test_devices_of_two_servers_work_together(shared_server, server):
    both = f"{shared_server.link},{server.link}"
    server.run(SCENARIOS, "two_devices", link=both)
    for visible, answer in [
        ("1,0", "2 cudaSuccess"),
        ("1,99,0", "1 cudaSuccess"),
        ("", "0 cudaErrorNoDevice"),
        ("-1", "0 cudaErrorNoDevice"),
    ]:
        env = {"CUDA_VISIBLE_DEVICES": visible}
        assert server.run(SCENARIOS, "count_devices", link=both, env=env).stdout.strip() == answer


def test_no_usable_server_means_no_device(server, outboard):
    server.stop()
    result = outboard("run", "env", f"OUTBOARD_SERVERS={server.link}", SCENARIOS, "count_devices")
    assert result.stdout == "0 cudaErrorNoDevice\n"
    assert result.stderr.count("\n") == 1


def test_shared_runtime_is_ours(shared_server):
    shared_server.run(HERE / "scenarios-shared", "works")


def test_library_opened_later_is_redirected(shared_server):
    script = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).run_scenario(b'works'))"
    library = HERE / "libscenarios.so"
    env = {"ASAN_OPTIONS": "detect_leaks=0"}  # Python's own
    shared_server.run(sys.executable, "-c", script, library, env=env)


def test_stripped_program_is_told_how_to_relink(shared_server, tmp_path):
    stripped = shutil.copy(SCENARIOS, tmp_path)
    subprocess.run(["strip", stripped], check=True)
    env = {"ASAN_OPTIONS": "detect_leaks=0"}  # NVIDIA's own
    result = shared_server.run(stripped, "works", env=env, status=1)
    assert result.stderr.count("-cudart shared") == 1


def test_preload_adds_nothing_else_to_other_programs():
    def libraries(**env):
        maps = subprocess.check_output(["/bin/cat", "/proc/self/maps"], env=env, text=True)
        return set(re.findall(r"[^/]+\.so\S*", maps))

    preloaded = libraries(LD_LIBRARY_PATH=str(PRELOAD.parent), LD_PRELOAD=PRELOAD.name)
    assert preloaded - libraries() == {PRELOAD.name}


def test_portable_driver_grants_a_window(env):
    driver = BUILD / "libexec" / "outboard" / "liboutboard-portable.so"
    output = subprocess.check_output([HERE / "window-probe", driver], env=env, text=True)
    assert "can be mapped and used" in output
