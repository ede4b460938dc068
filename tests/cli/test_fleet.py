"""What programs get: through `outboard run`, through `outboard env`, and on their own."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from cli_support import PROBE, leftovers, link_to, listed, processes_of, saved_list
from support import OUTBOARD, TIMEOUT, free_port, read_line, wait_until


@pytest.fixture
def pair(outboard, start_server):
    """Two saved servers, a and b."""
    servers = start_server(), start_server()
    saved_list(outboard.env).parent.mkdir(parents=True)
    saved_list(outboard.env).write_text(
        f"outboard servers 1\na {servers[0].link}\nb {servers[1].link}\n"
    )
    return servers


@pytest.fixture
def shell(outboard):
    """Runs a script in which $0 is `outboard` and $1 is the probe."""
    return lambda script, env=None: subprocess.run(
        ["sh", "-ec", script, OUTBOARD, PROBE],
        env=outboard.environment(env, client=True),
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=True,
    )


def test_start_to_first_result_and_exit_takes_at_most_8_round_trips(server, slowlink):
    # Nothing waits for a heartbeat, which is a frame's header in a TLS record.
    proxy = slowlink(server, "--rtt", 20, "--heartbeat", 40 + 22)
    result = server.run(PROBE, link=proxy.link, options=("--stats",))
    assert int(result.stdout) > 0 and "clEnqueueReadBuffer" in result.stderr
    wait_until(lambda: not server.worker_pids())
    totals = proxy.stop()
    # The proxy cannot see the round trip that opens each TCP connection.
    assert totals["connections"] == 2 and totals["round_trips"] + 2 <= 8


def test_two_servers_devices_stand_side_by_side(outboard, pair):
    assert int(outboard("run", PROBE).stdout) == len(listed(outboard, "devices", "id")) >= 2
    assert outboard("run", "--device", "b:0", PROBE).stdout == "1\n"
    assert outboard("run", "env", "OUTBOARD_DEVICES=a:0", PROBE).stdout == "1\n"
    wait_until(lambda: not any(server.worker_pids() for server in pair), timeout=10)


def test_the_idle_server_comes_first_and_the_order_holds_for_the_run(outboard, pair):
    later = outboard.start(
        "run", "sh", "-c", 'echo; read _; "$0" devices', OUTBOARD, stdin=subprocess.PIPE
    )
    read_line(later.stdout)
    busy = outboard.start("run", "--device", "a:0", PROBE, "wait", stdin=subprocess.PIPE)
    read_line(busy.stdout)
    assert listed(outboard, "devices", "id")[0] == "b:0"
    assert re.match(r"a:0 .* 1 +[\d.]+ ms", later.communicate("\n", TIMEOUT)[0].splitlines()[1])


def test_a_dead_server_costs_one_warning_for_the_whole_run(shared_server):
    links = f"{link_to(free_port())},{shared_server.link}"
    result = shared_server.run("sh", "-ec", '"$0"; "$0"', PROBE, link=links)
    assert len(result.stderr.splitlines()) == 1
    assert [int(count) > 0 for count in result.stdout.split()] == [True, True]


def test_a_lapsed_offer_means_a_fresh_log_in(server):
    process = server.spawn("sh", "-c", 'echo; read _; "$0"', PROBE, stdin=subprocess.PIPE)
    read_line(process.stdout)
    server.kill_workers()
    output, errors = process.communicate("\n", TIMEOUT)
    assert int(output) > 0 and errors == ""


def test_a_killed_programs_session_is_ended(server):
    server.run(PROBE, "die", status=-signal.SIGKILL)
    wait_until(lambda: not server.worker_pids(), timeout=10)

    process = server.spawn(PROBE, "wait", stdin=subprocess.PIPE)
    read_line(process.stdout)
    process.kill()
    wait_until(lambda: not server.worker_pids(), timeout=10)


def test_a_child_that_outlives_the_run_keeps_its_session(server):
    reader, writer = os.pipe()
    script = 'exec 3<&0; { "$0" wait <&3 & } | head -1'
    process = server.spawn("sh", "-c", script, PROBE, stdin=reader)
    assert process.wait(TIMEOUT) == 0
    assert len(server.worker_pids()) == 1
    os.close(reader)
    os.close(writer)
    wait_until(lambda: not server.worker_pids(), timeout=10)


def test_closing_our_descriptors_is_an_error_and_harms_no_file(shared_server):
    result = shared_server.run(PROBE, "close")
    assert result.stderr.count("\n") == 1 and "closed its file descriptors" in result.stderr


def test_closed_standard_streams_stay_closed(shared_server):
    shared_server.run(PROBE, "detach")


def test_children_share_one_private_server(outboard, env):
    script = 'exec 3<&0; for _ in 1 2 3 4; do "$0" wait <&3 & done; wait'
    process = outboard.start("run", "sh", "-c", script, PROBE, stdin=subprocess.PIPE)
    assert all(int(read_line(process.stdout)) > 0 for _ in range(4))
    assert len(list(Path(env["TMPDIR"]).glob("outboard-local-*"))) == 1
    assert process.communicate(timeout=TIMEOUT) == ("", "")
    assert leftovers(env) == []


def test_cuda_visible_devices_is_the_programs_and_not_the_private_servers(outboard, env):
    process = outboard.start(
        "run", PROBE, "wait", stdin=subprocess.PIPE, env={"CUDA_VISIBLE_DEVICES": 1}
    )
    read_line(process.stdout)
    chosen = {
        os.path.basename(command.split(b"\0")[0]): b"CUDA_VISIBLE_DEVICES=1" in variables
        for command, variables in processes_of(env)
    }
    assert chosen[b"probe"] and not chosen[b"outboard-worker"]


def test_with_env_a_library_starts_and_takes_away_its_own_server(shell, env):
    result = shell('eval "$("$0" env)"; "$1"; "$1" die || true; "$0" run "$1"')
    assert [int(count) > 0 for count in result.stdout.split()] == [True] * 3
    assert "outboard" not in result.stderr
    wait_until(lambda: not leftovers(env))


def test_a_cuda_program_runs_after_env(shell, env, build):
    result = shell('eval "$("$0" env)"; "$SAXPY"', {"SAXPY": build / "examples" / "saxpy"})
    assert re.search(r" (\d+) of \1 results correct", result.stdout) and result.stderr == ""
    wait_until(lambda: not leftovers(env))


def test_a_library_on_its_own_uses_the_saved_list_or_is_silent(outboard, shell, build, server):
    installed = {"OCL_ICD_VENDORS": build / "lib/outboard/vendors"}
    installed["LD_LIBRARY_PATH"] = build / "lib/outboard"
    result = shell('"$1"', installed)
    assert (result.stdout, result.stderr) == ("0\n", "")

    outboard("join", server.link)
    assert int(shell('"$1"', installed).stdout) > 0
    assert shell('"$1"', installed | {"OUTBOARD_WORKER": 1}).stdout == "0\n"
    result = shell('"$1"', installed | {"OUTBOARD_DEVICES": "abacus"})
    assert result.stdout == "0\n" and result.stderr.count("no device matches 'abacus'") == 1
