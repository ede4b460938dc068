"""New device memory holds nobody's old bytes, even from a driver that hands those out."""

import subprocess

from support import BUILD, TIMEOUT

READER = BUILD / "tests/sandbox/fresh-memory"
CARELESS = BUILD / "tests/sandbox/careless/libcuda.so.1"
OPENCL, CUDA = ("buffer", "image", "svm"), ("physical", "slab", "array", "mipmap")
AS_OPENCL = {"LD_PRELOAD": CARELESS.name, "LD_LIBRARY_PATH": CARELESS.parent}
A_CPU = {"CL_STAY_A_CPU": 1}
PORTABLE = {"OUTBOARD_CUDA_DRIVER": "portable"}


def found(result):
    return dict(map(str.split, result.stdout.splitlines()))


def read_directly(outboard, api, env):
    env = outboard.environment(env | A_CPU)
    command = [READER, api]
    return found(subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT))


def test_a_cards_memory_is_zeroed(start_server, outboard):
    server = start_server(env=AS_OPENCL | PORTABLE)
    assert found(server.run(READER, "opencl")) == dict.fromkeys(OPENCL, "zeros")
    assert found(server.run(READER, "cuda")) == dict.fromkeys(CUDA, "zeros")
    assert read_directly(outboard, "opencl", AS_OPENCL) == dict.fromkeys(OPENCL, "old")


def test_a_processors_memory_is_left_as_the_driver_gives_it(start_server):
    as_on_a_card = {"OUTBOARD_PTX_EMITTER": "direct"}
    server = start_server(env=AS_OPENCL | PORTABLE | as_on_a_card | A_CPU)
    assert found(server.run(READER, "opencl"))["buffer"] == "old"
    assert found(server.run(READER, "cuda")) == dict.fromkeys(CUDA, "old")


def test_nvidias_memory_is_zeroed(start_server, outboard):
    careless = {"LD_LIBRARY_PATH": CARELESS.parent, "OUTBOARD_CUDA_DRIVER": "nvidia"}
    assert found(start_server(env=careless).run(READER, "cuda")) == dict.fromkeys(CUDA, "zeros")
    direct = read_directly(outboard, "cuda", careless)
    assert {direct[kind] for kind in ("physical", "array", "mipmap")} == {"old"}
