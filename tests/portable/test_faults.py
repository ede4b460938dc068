"""What users are told when a kernel goes wrong, with --memcheck and without."""

import re
from pathlib import Path

import pytest
from support import BUILD

FAULTS = BUILD / "tests" / "portable" / "faults"
PROGRAMS = BUILD / "tests" / "cuda" / "programs"
SOURCE = Path(__file__).with_name("faults.cu")
CHOSEN = "by thread (5,0,0) in block (2,0,0) of the kernel touch(int*, Space, int, int*)"
ALLOCATION = "an allocation, of 4000 bytes at ADDRESS"
BLOCK = "a block from malloc(), of 4000 bytes at ADDRESS"


def place(comment):
    lines = SOURCE.read_text().splitlines()
    number = next(i for i, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))
    return f"at {SOURCE}:{number}"


def check(server, fault, options=("--memcheck",)):
    """The program's error, and the lines of the report."""
    result = server.run(FAULTS, fault, options=options)
    report = re.sub(r"0x[0-9a-f]{3,}", "ADDRESS", result.stderr)
    return result.stdout.strip(), [line.strip() for line in report.splitlines()]


def test_accesses_within_bounds_pass(shared_server):
    assert check(shared_server, "none") == ("cudaSuccess", [])


GLOBAL_WRITE = "global write of 4 bytes at ADDRESS"


@pytest.mark.parametrize(
    ("fault", "what", "line", "where"),
    [
        ("after", GLOBAL_WRITE, "given", f"0 bytes after {ALLOCATION}"),
        ("before", GLOBAL_WRITE, "given", f"12 bytes before {ALLOCATION}"),
        ("managed", GLOBAL_WRITE, "given", "0 bytes after an allocation, of 100 bytes at ADDRESS"),
        ("heap", GLOBAL_WRITE, "heap", f"0 bytes after {BLOCK}"),
        ("freed_heap", GLOBAL_WRITE, "heap", f"4 bytes into {BLOCK}, which was freed"),
        (
            "shared",
            "shared write of 4 bytes",
            "shared",
            "4 bytes after the variable touch(int*, Space, int, int*)::shared, of 4000 bytes",
        ),
        (
            "local",
            "local read of 4 bytes",
            "local",
            "0 bytes after the thread's local memory, of 64 bytes",
        ),
    ],
)
def test_bad_access_is_named(shared_server, fault, what, line, where):
    report = [f"outboard: invalid {what}", CHOSEN, place(line), f"the address is {where}"]
    assert check(shared_server, fault) == ("cudaErrorIllegalAddress", report)


@pytest.mark.parametrize(
    ("fault", "error", "ending"),
    [
        ("freed", "cudaErrorIllegalAddress", f"into {ALLOCATION}, which was freed"),
        ("freed_async", "cudaErrorIllegalAddress", f"into {ALLOCATION}, which was freed"),
        ("freed_twice", "cudaErrorIllegalAddress", f"0 bytes into {BLOCK}, which was freed"),
        ("next_array", "cudaErrorIllegalAddress", "int*)::left, of 128 bytes"),
        ("dynamic_array", "cudaErrorIllegalAddress", "the dynamic shared array rest, of 128 bytes"),
        ("either_array", "cudaErrorIllegalAddress", "the block's shared memory, of 384 bytes"),
        ("null", "cudaErrorIllegalAddress", "no allocation is near that address"),
        ("misaligned", "cudaErrorMisalignedAddress", f"8 bytes into {ALLOCATION}"),
    ],
)
def test_bad_pointer_is_explained(shared_server, fault, error, ending):
    got, report = check(shared_server, fault)
    assert got == error
    assert report[-1].endswith(ending)


def test_inlined_access_names_its_callers(shared_server):
    _, report = check(shared_server, "variable")
    assert report[0] == "outboard: invalid global atomic operation of 4 bytes at ADDRESS"
    assert report[-3:-1] == [f"inlined {place('count')}", f"inlined {place('variable')}"]
    assert "0 bytes after the variable table, of 4000 bytes" in report[-1]


def test_stack_overflow_names_the_limit(shared_server):
    error, report = check(shared_server, "overflow", options=())
    assert error == "cudaErrorIllegalAddress"
    assert report[:2] == [
        "outboard: stack overflow",
        "by thread (5,0,0) in block (0,0,0) of the kernel recurse(int*, int)",
    ]
    assert "1024 bytes: cudaDeviceSetLimit(cudaLimitStackSize" in report[2]


def test_call_of_what_is_no_function_fails(shared_server):
    assert check(shared_server, "call", options=())[0] == "cudaErrorInvalidPc"


@pytest.mark.parametrize("program", ["memory", "streams"])
def test_correct_program_passes_the_checks(shared_server, program):
    assert "invalid" not in shared_server.run(PROGRAMS / program, options=["--memcheck"]).stderr


def test_nvidias_driver_runs_unchecked_and_says_so(start_server, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(BUILD / "libexec/outboard/liboutboard-portable.so")
    server = start_server(env={"LD_LIBRARY_PATH": str(tmp_path), "OUTBOARD_CUDA_DRIVER": "nvidia"})
    error, report = check(server, "after")
    assert error == "cudaSuccess"
    assert len(report) == 1
    assert report[0].startswith("outboard: --memcheck is not available on ")
