"""Programs that know nothing of moves are moved to and fro for as long as they run."""

import os
import re
import subprocess

import pytest
from moving_cuda import PROGRAMS, TWO_DEVICES, Traveller, as_nvidia, ensure_servers
from support import TIMEOUT

# What a move may say when it meets the program's start or end.
TOO_LATE = re.compile(
    "no session|has ended|not connected|does not answer|is ending|not a program's|shows where"
)


def bounce(lab, command, names=("a", "b")):
    """Returns the program's output, and how many times it was moved."""
    output, moves = lab.directory / "output", 0
    with output.open("w") as file:
        options = {"stdout": file, "stderr": subprocess.STDOUT}
        program = lab.outboard.start("run", "--server", names[0], "--", *command, **options)
    while program.poll() is None:
        for label, source in lab.sessions()[:1]:
            target = names[source == names[0]]
            move = lab.outboard("move", label, "--to", target, status=None)
            assert move.returncode == 0 or TOO_LATE.search(move.stderr), move.stderr
            moves += move.returncode == 0
    assert program.wait(TIMEOUT) == 0, output.read_text()
    return output.read_text(), moves


@pytest.mark.parametrize(
    "name",
    [
        "arrays",
        "calls",
        "capture",
        "cooperation",
        "driver",
        "graphs",
        "large_copies",
        "loading",
        "managed",
        "mapping",
        "memory",
        "nested",
        "separate",
        "streams",
        "textbook",
        "textures",
    ],
)
def test_program_passes_while_it_is_moved(lab, name):
    # A short run may end before any move has.
    moves = 0
    for _ in range(50):
        said, more = bounce(lab, [PROGRAMS / name])
        assert "ok " in said
        if (moves := moves + more) >= 3:
            break
    assert moves


def test_peers_pass_while_they_are_moved(lab):
    ensure_servers(lab, ["pair", "pair2"], TWO_DEVICES)
    assert bounce(lab, [PROGRAMS / "devices"], ("pair", "pair2"))[0].count("ok ") == 6


def test_peers_cannot_move_to_devices_that_are_not(lab):
    source = "int cuDeviceCanAccessPeer(int *can) { return *can = 0; }"
    ensure_servers(lab, ["friends"], TWO_DEVICES | as_nvidia(lab.directory / "friendly"))
    ensure_servers(lab, ["strangers"], TWO_DEVICES | as_nvidia(lab.directory / "strange", source))
    program = Traveller(lab, "wanderer", on="friends")
    assert "are not peers" in program.refusal("strangers")
    program.finish()

    program = Traveller(lab, "wanderer", on="strangers")
    program.tour(["friends", "strangers"])
    program.finish()


def test_memory_that_has_spilled_to_the_servers_own_moves(lab):
    source = "int cuDeviceCanAccessPeer(int *can) { return *can = 0; }"
    env = TWO_DEVICES | as_nvidia(lab.directory / "spilling", source)
    ensure_servers(lab, ["spilling", "spilling2"], env)
    program = Traveller(lab, "wanderer", "together", on="spilling")
    program.tour(["spilling2", "spilling"])
    assert program.finish() == ""


@pytest.mark.skipif(
    bool(os.environ.get("OUTBOARD_TEST_PRELOAD")), reason="a sanitizer moves the server's windows"
)
def test_memory_outside_any_window_keeps_its_addresses(lab):
    program = Traveller(lab, "traveller", "windowless")
    program.tour("baba")
    assert program.finish() == ""


def test_linked_structures_move_between_devices_with_memory_of_their_own(lab):
    ensure_servers(lab, ["apart", "apart2"], {"OUTBOARD_PTX_EMITTER": "direct"})
    for name in ("traveller", "wanderer"):
        program = Traveller(lab, name, on="apart")
        program.tour(["apart2", "apart"] * 2)
        assert program.finish() == ""


def test_one_device_of_two_moves_to_a_server_with_fewer_processors_and_back(lab):
    ensure_servers(lab, ["pair"], TWO_DEVICES)
    ensure_servers(lab, ["slow"], {"POCL_MAX_PTHREAD_COUNT": 1})
    program = Traveller(lab, "traveller", on="pair")
    program.tour(["slow", "pair"])
    assert program.finish() == ""


@pytest.mark.parametrize(
    ("fault", "where"),
    [
        ("beyond", "after an allocation, of 40 bytes"),
        ("freed", "into an allocation, .* which was freed"),
        ("heap", "after a block from malloc"),
    ],
)
def test_memcheck_remembers_allocations(lab, fault, where):
    program = Traveller(lab, "traveller", fault, options=["--memcheck"])
    lab.move("b")
    lab.move("a")
    assert re.search(f"the address is 0 bytes {where}", program.finish())
