"""`outboard move`, with CUDA programs."""

import re

import pytest
from moving_cuda import TWO_DEVICES, Traveller, as_nvidia, ensure_servers
from support import TIMEOUT, read_line


def test_linked_structures_are_moved_20_times_with_exact_results(lab):
    program = Traveller(lab, "traveller")
    sizes = program.tour("ba" * 10)
    assert program.finish() == ""
    # It has 3 MiB of data, beside 12 that it never writes and 16 that it has written and freed.
    assert 3 <= min(sizes) < 10
    lab.await_empty("a", "b")


def test_two_devices_move_with_their_mappings_arrays_and_times(lab):
    ensure_servers(lab, ["pair", "pair2"], TWO_DEVICES)
    program = Traveller(lab, "wanderer", on="pair")
    # Each device has 14 MiB of data, and 64 that were never mapped.
    assert 28 <= program.tour(["pair2"])[0] < 40
    assert program.refusal("a") == "it has fewer suitable devices than the program uses\n"
    program.tour(["pair"])
    assert program.finish() == ""


def test_a_reset_after_a_fault_finds_a_device_that_has_another_number_on_the_target(lab):
    ensure_servers(lab, ["pair"], TWO_DEVICES)
    program = Traveller(lab, "traveller", "failed", on="pair", options=["--device", "pair:1"])
    lab.move("b")
    program.finish()


def test_a_sticky_error_moves_and_a_reset_starts_afresh_on_the_target(lab):
    program = Traveller(lab, "traveller", "failed")
    lab.move("b")
    lab.a.stop()
    program.finish()


def test_a_later_complaint_names_the_new_server(lab):
    program = Traveller(lab, "wanderer", "bad-module")
    lab.move("b")
    assert program.finish().startswith("outboard: b cannot load a module")


def test_memcheck_remembers_a_block_that_a_kernel_has_freed(lab):
    program = Traveller(lab, "traveller", "freed-heap", options=["--memcheck"])
    lab.move("b")
    assert re.search(r"a block from malloc\(\), of 40 bytes .*, which was freed", program.finish())


@pytest.fixture
def small_server(lab):
    config = lab.directory / "small.conf"
    config.write_text("[limits]\ndevice_memory = 16M\n")
    ensure_servers(lab, ["small"], {}, "--config", config)
    return "small"


def test_a_target_without_room_is_refused(lab, small_server):
    program = Traveller(lab, "traveller")
    assert program.refusal(small_server).startswith("it cannot hold the program's device memory")
    program.tour("b")
    assert program.finish() == ""


def test_the_credit_of_the_old_server_does_not_hold_on_the_new(lab, small_server):
    program = Traveller(lab, "traveller", "greedy")
    lab.move(small_server)
    program.finish()


def test_a_device_of_another_kind_is_refused(lab):
    ensure_servers(lab, ["apart"], {"OUTBOARD_PTX_EMITTER": "direct"})
    program = Traveller(lab, "wanderer")
    assert re.fullmatch("it has no device like .*, unlike a CPU\n", program.refusal("apart"))
    program.finish()


def test_only_documented_calls_move_a_program_that_has_no_variables(lab):
    ensure_servers(lab, ["card", "card2"], as_nvidia(lab.directory / "nvidia"))
    program = Traveller(lab, "wanderer", on="card")
    program.tour(["card2"])
    cause = "it has the portable CUDA driver, and the program runs on NVIDIA's CUDA driver\n"
    assert program.refusal("a") == cause
    assert program.finish() == ""

    program = Traveller(lab, "traveller", on="card")
    assert "cannot reproduce the address of the function _Z" in program.refusal("card2")
    assert program.finish() == ""


def test_nvidia_smi_goes_on_repeating(lab):
    program = lab.start("nvidia-smi", "--query-gpu=memory.total", "--format=csv", "-lms", "10")
    lines = [read_line(program.stdout, TIMEOUT) for _ in range(2)]
    lab.move("b")
    [worker] = lab.b.worker_pids()
    lab.a.stop()
    program.stdout.buffer.raw.read(65536)
    assert [read_line(program.stdout, TIMEOUT) for _ in range(3)] == 3 * [lines[1]]
    assert lab.b.worker_pids() == [worker]
    lab.b.kill_workers()
    assert program.wait(TIMEOUT) == 15
