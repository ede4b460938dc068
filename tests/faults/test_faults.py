"""A few evenly spaced points of each sweep."""

import contextlib
import re
import subprocess

import pytest
from sweep import BIN, SWEEPS, Rig


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with contextlib.closing(Rig(tmp_path_factory.mktemp("faults"))) as made:
        yield made


@pytest.mark.parametrize(("api", "part", "kind"), SWEEPS)
def test_a_failing_call_leaks_nothing_and_crashes_nothing(rig, api, part, kind):
    assert rig.sweep(api, part, kind, points=8)


def test_a_gateway_that_is_short_of_memory_still_clears_a_session_away(rig):
    assert rig.sweep("cuda", "gateway", "allocation", points=1000)


def test_the_stand_in_has_every_opencl_function_that_the_worker_calls():
    worker = BIN.parent / "libexec" / "outboard" / "outboard-worker"
    symbols = subprocess.run(["nm", "-u", worker], capture_output=True, text=True, check=True)
    assert re.findall(r" (cl[A-Z]\w+)", symbols.stdout) == []
