"""Starting and stopping `outboard serve`, public and private."""

import os
import signal
import socket
from pathlib import Path

import pytest
from support import Server, is_running, read_line, wait_until
from wire_client import Client, is_closed

ANY_PORT = ("--listen", "127.0.0.1:0")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_it_stops_cleanly_and_leaves_only_its_state(server, how):
    assert server.stop(how) == 0
    left = sorted(path.name for path in server.state.rglob("*"))
    assert left == ["identity.pem", "lock", "outboard.db", "sessions"]


def test_it_says_what_to_do_until_there_is_a_user(server):
    server.stop()
    assert f"outboard invite USER --state '{server.state}'" in server.process.stdout.read()
    server.start()
    server.stop()
    assert server.process.stdout.read() == ""


def test_it_logs_devices_and_sessions(server):
    wait_until(lambda: "outboard: serving " in server.log)
    Client.of(server.link).open(program="a.out\nforged").leave()
    wait_until(lambda: "ended: the program left" in server.log)
    assert "tester from 127.0.0.1 runs a.out?forged" in server.log
    assert "sandbox" not in server.log


def test_a_second_server_on_one_state_is_refused(outboard, server):
    result = outboard("serve", *ANY_PORT, "--state", server.state, status=1)
    assert f"another server (process {server.process.pid})" in result.stderr
    assert f"@{server.address}/" in server.invite("ann")


def test_a_port_in_use_is_named(outboard, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = outboard("serve", "--listen", address, "--state", tmp_path / "state", status=1)
    assert f"{address}: Address already in use" in result.stderr


def test_without_devices_it_warns_and_refuses(start_server, tmp_path):
    (tmp_path / "none").mkdir()
    server = start_server(env={"OCL_ICD_VENDORS": tmp_path / "none", "CUDA_VISIBLE_DEVICES": ""})
    wait_until(lambda: "log-ins will be refused" in server.log)
    assert Client.of(server.link).login().kind == "no_devices"
    wait_until(lambda: not any((server.state / "sessions").iterdir()))


def test_a_state_path_too_long_for_a_socket_works(outboard, tmp_path):
    server = Server(outboard, tmp_path / ("a" * 200) / ("b" * 200))
    try:
        Client.of(server.link).open().check()
    finally:
        server.close()


def test_the_configuration_file_is_used(outboard, tmp_path):
    (tmp_path / "lab.ini").write_text("[server]\nlisten = 127.0.0.2:0\nstate = lab\n")
    process = outboard.start("serve", "--config", tmp_path / "lab.ini")
    assert read_line(process.stdout).startswith("Listening on 127.0.0.2:")
    assert (tmp_path / "lab" / "identity.pem").exists()


def test_options_win_over_the_file_and_leases_are_clamped(start_server, tmp_path):
    (tmp_path / "lab.ini").write_text("listen = 127.0.0.2:0\nstate = lab\nmax_lease = 5s\n")
    client = Client.of(start_server("--config", tmp_path / "lab.ini").link)
    assert [client.login(lease_ms=ms).lease_ms for ms in (0, 4999, 2**32 - 1)] == [0, 4999, 5000]
    assert not (tmp_path / "lab").exists()


def test_a_bad_configuration_is_named(outboard, tmp_path):
    path = tmp_path / "lab.ini"
    assert f"cannot open {path}" in outboard("serve", "--config", path, status=1).stderr
    path.write_text("\nport = 1\n")
    assert f"{path}:2: unknown setting" in outboard("serve", "--config", path, status=1).stderr


class PrivateServer:
    def __init__(self, outboard, directory):
        directory.mkdir(0o700)
        self.directory = directory
        reading, self.input = os.pipe()
        self.process = outboard.start("serve", "--private", "--state", directory, stdin=reading)
        os.close(reading)
        user, token, _ = read_line(self.process.stdout).split()
        self.session = Client(user, token, str(directory / "socket")).open()
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        [self.worker] = [int(n) for task in tasks for n in (task / "children").read_text().split()]


@pytest.fixture
def private(outboard, tmp_path_factory):
    return PrivateServer(outboard, tmp_path_factory.mktemp("p") / "state")


def test_a_private_server_leaves_nothing_and_says_nothing(private):
    os.close(private.input)
    assert private.process.communicate(timeout=30) == ("", "")
    assert private.process.returncode == 0
    assert not os.path.exists(f"/proc/{private.worker}") and not private.directory.exists()


def test_a_private_server_has_no_port(private):
    inodes = {os.readlink(fd) for fd in Path(f"/proc/{private.process.pid}/fd").glob("?")}
    tables = [path.read_text() for path in Path("/proc/net").glob("tcp*")]
    tcp = {f"socket:[{row.split()[9]}]" for table in tables for row in table.splitlines()}
    assert any(inode.startswith("socket:") for inode in inodes) and not inodes & tcp


def test_a_private_server_ignores_the_terminal(private):
    for how in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
        private.process.send_signal(how)
    assert private.session.client.query(private.session).kind == "running"
    private.session.check()


def test_a_killed_private_server_takes_its_workers_along(private):
    private.process.kill()
    assert is_closed(private.session.tls)
    wait_until(lambda: not is_running(private.worker))


def test_a_private_server_never_removes_a_real_state(outboard, tmp_path):
    state = tmp_path / "state"
    outboard("invite", "ann", "--state", state)
    result = outboard("serve", "--private", "--state", state, input="", status=1)
    assert "not a fresh, private directory" in result.stderr and (state / "outboard.db").exists()
