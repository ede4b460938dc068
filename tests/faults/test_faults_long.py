"""Every point of each sweep. With -s it prints the counts."""

import contextlib

import pytest
from sweep import API_ERROR, RIGHT, SWEEPS, Rig


@pytest.mark.parametrize(("api", "part", "kind"), SWEEPS)
def test_any_failing_call_leaks_nothing_and_crashes_nothing(tmp_path, api, part, kind):
    with contextlib.closing(Rig(tmp_path)) as rig:
        statuses = rig.sweep(api, part, kind)
    right, errors = statuses.count(RIGHT), statuses.count(API_ERROR)
    print(f"\nSWEPT {api} {part} {kind}: {len(statuses)} calls, {right} right, {errors} errors")
    assert right + errors == len(statuses) >= 5
