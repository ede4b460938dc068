"""`join`, `servers`, `leave` and `devices`, and what an unusable server costs."""

import json
import re
import socket
import stat

import pytest
from cli_support import link_to, listed, one_line, saved_list, token_of
from support import free_port, wait_until

PROMPTLY = 5


def names(outboard):
    return listed(outboard, "servers", "name")


def servers_used(outboard, *args, **options):
    return list(dict.fromkeys(listed(outboard, "devices", "server", *args, **options)))


@pytest.fixture
def deviceless(start_server, tmp_path):
    (tmp_path / "no-vendors").mkdir()
    return start_server(
        env={"OCL_ICD_VENDORS": tmp_path / "no-vendors", "CUDA_VISIBLE_DEVICES": ""}
    )


@pytest.fixture
def silent_links():
    """Three servers that accept a connection and never say a word."""
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
    yield [link_to(listener.getsockname()[1]) for listener in listeners]
    for listener in listeners:
        listener.close()


def test_a_server_is_joined_listed_and_left(outboard, env, shared_server):
    joined = outboard("join", "--name", "lab", input=f'\ufeff"{shared_server.link}"\r\n').stdout
    assert joined.startswith(f"Joined lab ({shared_server.address}) as tester.\n")
    assert "\nlab:0 " in joined
    assert stat.S_IMODE(saved_list(env).stat().st_mode) == 0o600
    wait_until(lambda: not shared_server.worker_pids())

    table = outboard("servers").stdout
    assert table.splitlines()[1].split() == ["lab", "tester", shared_server.address]
    assert token_of(shared_server.link) not in joined + table + outboard("servers", "--json").stdout

    outboard("leave", "LAB")
    assert names(outboard) == []
    assert "no server is saved as lab" in one_line(outboard("leave", "lab", status=1))


def test_joining_again_updates_and_never_displaces_another(outboard, env, shared_server, server):
    outboard("join", shared_server.link)
    renewed = shared_server.invite("tester")
    assert outboard("join", renewed).stdout.startswith("Updated 127.0.0.1 ")
    outboard("join", server.link)
    expected = f"outboard servers 1\n127.0.0.1 {renewed}\n127.0.0.1-2 {server.link}\n"
    assert saved_list(env).read_text() == expected

    clash = outboard("join", server.link, "--name", "127.0.0.1", status=1)
    assert "another server is saved as 127.0.0.1" in one_line(clash)
    assert saved_list(env).read_text() == expected
    assert "also saved as 127.0.0.1-2" in outboard("join", server.link, "--name", "b").stdout


def test_join_can_take_another_address(outboard, shared_server):
    address = f"localhost:{shared_server.port}"
    outboard("join", shared_server.link_through(1), "--address", address)
    assert names(outboard) == ["localhost"]
    assert listed(outboard, "servers", "address") == [address]


def test_concurrent_edits_lose_nothing(outboard, env, shared_server):
    saved_list(env).parent.mkdir(parents=True)
    old = "".join(f"old{n} {link_to(n + 1)}\n" for n in range(30))
    saved_list(env).write_text(f"outboard servers 1\n{old}")
    edits = [outboard.start("join", shared_server.link, "--name", f"new{n}") for n in range(3)]
    edits += [outboard.start("leave", f"old{n}") for n in range(30)]
    assert {edit.wait(60) for edit in edits} == {0}
    assert sorted(names(outboard)) == ["new0", "new1", "new2"]


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b"outboard servers 3\n", "newer Outboard"),
        (b"outboard servers 1\nlab outboard://ada\n", "line 2"),
        ("outboard servers 1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_list_that_cannot_be_read_is_left_alone(outboard, env, shared_server, contents, cause):
    saved_list(env).parent.mkdir(parents=True)
    saved_list(env).write_bytes(contents)
    for args in (["join", shared_server.link], ["leave", "lab"], ["servers"], ["devices"], ["env"]):
        line = one_line(outboard(*args, status=1))
        assert cause in line and str(saved_list(env)) in line
    assert cause in one_line(outboard("run", "true", status=125))
    assert saved_list(env).read_bytes() == contents


def bad_link(server, fault):
    link = server.link
    if fault == "revoked":
        link = server.invite("leaver")
        server.revoke("leaver")
    return {
        "wrong token": link.replace(token_of(link), "0" * len(token_of(link))),
        "revoked": link,
        "wrong pin": link[:-64] + "0" * 64,
        "malformed": link[:-1],
        "down": server.link_through(free_port()),
    }[fault]


@pytest.mark.parametrize(
    "fault, cause",
    [
        ("wrong token", "token"),
        ("revoked", "revoked"),
        ("wrong pin", "pin"),
        ("malformed", "its pin is not"),
        ("down", "listen|refused"),
    ],
)
def test_a_bad_link_is_one_prompt_line(outboard, shared_server, fault, cause):
    link = bad_link(shared_server, fault)
    for result in (
        outboard("join", link, status=1, timeout=PROMPTLY),
        outboard("devices", "--server", link, status=1, timeout=PROMPTLY),
        shared_server.run("echo", "started", link=link, status=125, timeout=PROMPTLY),
    ):
        assert re.search(cause, one_line(result))
        assert token_of(link) not in result.stderr
    assert names(outboard) == []


def test_a_server_with_no_devices_is_one_line_but_is_saved(outboard, deviceless):
    assert re.search(
        "saved idle.* no .*device", one_line(outboard("join", deviceless.link, "--name=idle"))
    )
    assert re.search("idle.* no .*device", one_line(outboard("run", "echo", "started", status=125)))


def test_silent_servers_are_waited_for_together(outboard, silent_links):
    env = {"OUTBOARD_SERVERS": ",".join(silent_links)}
    result = outboard("run", "echo", "started", env=env, status=125, timeout=PROMPTLY)
    assert result.stdout == "" and len(result.stderr.splitlines()) == len(silent_links)


def test_local_is_a_fallback(outboard):
    result = outboard("devices", env={"OUTBOARD_SERVERS": f" {link_to(free_port())} , LOCAL,"})
    assert len(result.stderr.splitlines()) == 1 and "\nlocal:0 " in result.stdout


def test_options_beat_the_variable_which_beats_the_list(outboard, shared_server):
    assert servers_used(outboard) == ["local"]
    for name in "ab":
        outboard("join", shared_server.link, "--name", name)
    assert servers_used(outboard) == ["a", "b"]
    variable = {"OUTBOARD_SERVERS": "b,B"}
    assert servers_used(outboard, env=variable) == ["b"]
    assert servers_used(outboard, "--server", "a", env=variable) == ["a"]
    assert servers_used(outboard, env={"OUTBOARD_DEVICES": "b:0, a"}) == ["b", "a"]


def test_devices_are_described_with_their_round_trip(outboard, shared_server, slowlink):
    link = slowlink(shared_server, "--rtt", 20).link
    device = json.loads(outboard("devices", "--json", "--server", link).stdout)[0]
    assert device["id"] == f"{device['server']}:0"
    assert device["name"] and device["kind"] in ("gpu", "cpu") and device["memory_bytes"] > 2**26
    assert device["apis"] == ["cuda", "opencl"] and device["load"] == 0
    assert device["round_trip_ms"] >= 20
    wait_until(lambda: not shared_server.worker_pids())
