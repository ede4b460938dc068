"""`outboard move`, with OpenCL programs."""

import contextlib
import os
import signal
import sys
from pathlib import Path

import pytest
from moving import CHECKS, await_ready, ending, finish, go_on, step
from support import read_line, wait_until

sys.path.append(str(Path(__file__).parent.parent / "gateway"))
from wire_client import Client  # noqa: E402

SMALL = ("moving", "a_small_*")


def test_a_busy_program_is_moved_20_times_with_exact_results(lab):
    program = lab.check("travelling", "three_threads_*")
    for target in "ba" * 10:
        assert lab.move(target) >= 15
    assert "outboard" not in finish(program)
    lab.await_empty("a", "b")


def test_every_kind_of_object_moves_to_an_unlike_driver_and_back(lab):
    lab.driver("b", "reordering own-clock")
    program = lab.start(CHECKS, "moving")
    is_ready, pauses = await_ready(program), 0
    while is_ready:
        source = lab.only_session()[1]
        lab.move("a" if source == "b" else "b")
        is_ready, pauses = step(program), pauses + 1
    status, said = ending(program)
    assert (status, pauses) == (0, 9), said


def test_waiting_commands_that_have_arrived_can_leave_again(lab):
    program = lab.check("moving", "commands_and_*")
    lab.move("b")
    lab.move("a")
    finish(program)


@pytest.mark.parametrize(
    ("driver", "test", "cause"),
    [
        ("little-memory", "a_small_*", "the session needs more than the 1 MiB of its devices"),
        ("no-compiler", "a_small_*", "a program does not build there (OpenCL error -11): "),
        ("small-groups", "a_small_*", "the kernel add runs in work-groups of 32, and it allows 16"),
        ("32-bit", "a_small_*", "it has no device with the pointers and byte order of"),
        ("card", "shared_memory_*", "it cannot put shared virtual memory at 0x"),
    ],
)
def test_a_target_that_cannot_stand_in_is_refused(lab, driver, test, cause):
    program = lab.check("moving", test)
    lab.driver("b", driver)
    assert lab.refusal("b").startswith(cause)
    lab.await_empty("b")
    assert "outboard" not in finish(program)


def test_global_variables_keep_a_program_where_it_has_first_run(lab):
    program = lab.check("travelling", "a_global_*")
    lab.move("b")
    assert step(program)
    assert "has global variables" in lab.refusal("a")
    finish(program)


def test_a_target_whose_limits_are_too_low_says_which(lab, tmp_path):
    (tmp_path / "config").write_text("[limits]\ndevice_memory = 1M\n")
    lab.add("strict", "--config", tmp_path / "config")
    program = lab.check(*SMALL)
    assert "device_memory" in lab.refusal("strict")
    lab.move("b")
    finish(program)
    lab.outboard("leave", "strict")


def test_only_the_programs_own_side_says_where_a_name_leads(lab):
    program = lab.check(*SMALL)
    label, _ = lab.only_session()
    assert "given no such server" in lab.refusal("elsewhere")
    assert "given no such server" in lab.refusal(lab.b.address)
    assert "there already" in lab.refusal("a")
    assert "not a link" in lab.outboard("move", label, "--to", lab.b.link, status=2).stderr
    assert "no session" in lab.outboard("move", label + "0" * 24, "--to", "b", status=1).stderr
    finish(program)


def test_from_afar_a_program_goes_only_to_servers_that_it_was_given(lab):
    """A server that asks for a move by itself is in the same position."""
    from_afar = {"XDG_STATE_HOME": lab.directory / "another-machine"}
    program = lab.check(*SMALL)
    label, _ = session = lab.only_session()
    for name in ("b", "local", "elsewhere"):
        said = lab.outboard("move", label, "--to", name, env=from_afar, status=1).stderr
        assert "only the program's own user" in said
    assert lab.sessions() == [session]
    lab.outboard("move", label, "--to", "B")
    lab.outboard("move", label, "--to", "a", env=from_afar)
    assert lab.sessions() == [session]
    assert not list(lab.directory.rglob(f"move-{label}*"))
    finish(program)


def test_what_a_cut_log_in_has_left_is_not_taken_for_the_program(lab):
    program = lab.check(*SMALL)
    label, _ = lab.only_session()
    assert Client.of(lab.a.link).login(continues=bytes.fromhex(label)).kind == "welcome"
    for target in "ba":
        lab.outboard("move", label, "--to", target)
    finish(program)


def test_local_is_a_target_and_a_source(lab):
    for first, second in (("a", "local"), ("local", "a")):
        program = lab.check(*SMALL, on=[first])
        lab.move(second)
        lab.move(first)
        finish(program)
    lab.await_empty("a", "b")


def test_half_of_a_context_moves_to_the_server_of_the_other_half(lab):
    program = lab.check("moving", "commands_and_*", on=["a", "b"])
    for session in lab.sessions():
        lab.move("a" if session[1] == "b" else "b", session=session)
    finish(program)


def test_a_kernel_that_does_not_end_makes_the_move_give_up(lab):
    program = lab.check("travelling", "a_kernel_does_not_end_*")
    # A loaded machine may run out of such a short time at an earlier step.
    wait_until(
        lambda: "queued work did not finish within 1 s" in lab.refusal("b", "--timeout", 1), 240
    )
    assert step(program)
    lab.move("b")
    finish(program)


@pytest.mark.parametrize("stage", ["stop-building", "stop-writing"])
def test_the_program_stays_if_the_target_dies(lab, stage):
    program = lab.check(*SMALL)
    session = lab.only_session()
    move, worker = lab.stall_move("b", stage)
    os.kill(worker, signal.SIGKILL)
    status, said = ending(move)
    assert status == 1 and "to b: it failed" in said
    assert lab.sessions() == [session]
    finish(program)


def test_the_program_stays_if_the_target_hangs(lab):
    program = lab.check(*SMALL)
    lab.driver("b", "stop-writing")
    assert " within 1 s" in (cause := lab.refusal("b", "--timeout", 1)) or "no progress" in cause
    finish(program)


def test_nothing_is_left_on_the_target_if_the_source_dies(lab):
    program = lab.check(*SMALL)
    move, worker = lab.stall_move("a", "stop-reading")
    os.kill(worker, signal.SIGKILL)
    assert ending(move)[0] == 1
    lab.await_empty("a", "b")
    status, said = ending(program, "\n")
    assert status != 0 and said.count("the session is lost") == 1


def test_a_second_move_is_refused_and_a_fork_does_no_harm(lab):
    program = lab.check("travelling", "a_child_*")
    label, _ = lab.only_session()
    move, worker = lab.stall_move("b", "stop-writing")
    assert "being moved already" in lab.outboard("move", label, "--to", "b", status=1).stderr
    assert step(program)
    go_on(worker)
    assert ending(move)[0] == 0
    finish(program)


def test_a_program_that_exits_during_a_move_leaves_nothing(lab):
    program = lab.check("travelling", "a_program_exits_*")
    move, worker = lab.stall_move("b", "stop-writing")
    finish(program)
    with contextlib.suppress(ProcessLookupError):
        go_on(worker)
    assert ending(move)[0] == 1
    lab.await_empty("a", "b")


def test_run_ends_the_moved_session_of_a_program_that_was_killed(lab):
    run = lab.start("sh", "-c", f"echo $$; exec {CHECKS} moving 'a_small_*'")
    pid = int(read_line(run.stdout))
    assert await_ready(run)
    lab.move("b")
    os.kill(pid, signal.SIGKILL)
    ending(run)
    lab.await_empty("a", "b")
