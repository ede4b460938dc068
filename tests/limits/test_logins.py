"""Log-ins, the number of sessions, reading the settings again, and revoking."""

import concurrent.futures
import contextlib
import os
import select
import shutil
import signal
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from limits_support import ENDLESS
from support import is_running, wait_until

sys.path.append(str(Path(__file__).parent.parent / "gateway"))
from wire_client import Client, message  # noqa: E402

CREATE_CONTEXT, GET_FORMATS = 0x103, 0x114


def test_a_user_has_only_so_many_sessions(lab):
    lab = lab("sessions = 3")
    client = Client.of(lab.server.link)
    waits = [client.send(client.login_message()) for _ in range(8)]
    answers = [wait() for wait in waits]
    assert sorted(answer.kind for answer in answers) == ["busy"] * 5 + ["welcome"] * 3
    assert Client.of(lab.other_link).login().kind == "welcome"

    lab.server.restart()
    refusal = lab.server.run("true", status=125).stderr
    assert "you are at your limit of 3 running sessions (sessions)" in refusal
    client.end(next(answer for answer in answers if answer.kind == "welcome"))
    for _ in range(3):
        lab.server.run("true")


def test_a_class_that_starts_together_waits_its_turn(lab, outboard, tmp_path):
    # Each of these workers ends when it has read a byte from the test.
    gate, copy = tmp_path / "gate", tmp_path / "copy"
    os.mkfifo(gate)
    for directory in ("bin", "libexec/outboard"):
        (copy / directory).mkdir(parents=True)
    worker = copy / "libexec/outboard/outboard-worker"
    worker.write_text(f"#!/bin/sh\nread -r _ <'{gate}'; exit 7")
    worker.chmod(0o755)
    outboard.program = shutil.copy(outboard.program, copy / "bin")

    def users():
        return [user for (user,) in lab.server.query("SELECT user FROM sessions ORDER BY rowid")]

    with gate.open("r+b", buffering=0) as lines:
        lab = lab()
        lines.write(b"\n")
        wait_until(lambda: "log-ins will be refused" in lab.server.log)
        slots = max(4, 2 * os.cpu_count())
        crowd, other = Client.of(lab.server.link), Client.of(lab.other_link)
        waits = [client.send(client.login_message()) for client in [crowd] * (slots + 3) + [other]]
        # The gateway has taken in the earlier calls by the time that it answers this one.
        assert other.query(SimpleNamespace(id=bytes(16))).kind == "ended"
        # Workers that hang as they start keep only their own user's log-ins waiting.
        wait_until(lambda: len(users()) > slots)
        assert users() == ["tester"] * slots + ["other"]
        lines.write(b"\n" * len(waits))
        assert all("exited with status 7" in wait().reason for wait in waits)


def test_failed_log_ins_are_slowed_and_lock_nobody_out(server):
    right = Client.of(server.link)
    wrong = Client("tester", "0" * 32, right.address)
    with concurrent.futures.ThreadPoolExecutor(40) as pool:
        answers = list(pool.map(lambda _: wrong.login(), range(40)))
    assert {answer.kind for answer in answers} == {"denied"}
    assert any("too many failed log-ins" in answer.reason for answer in answers)
    assert right.login().kind == "welcome"
    assert 10 <= server.log.count("refused 'tester'") < 40
    assert server.log.count("too many failed log-ins from 127.0.0.1") == 1


def test_a_workers_door_holds_only_so_many_strangers(server):
    client = Client.of(server.link)
    session = client.open()
    [worker] = server.worker_pids()
    before = len(os.listdir(f"/proc/{worker}/fd"))
    with contextlib.ExitStack() as stack:
        for _ in range(150):
            last = stack.enter_context(client.connect())
            last.sendall(b"OUTBOARD" + session.id)
        while not select.select([last], [], [], 0.01)[0]:
            assert len(os.listdir(f"/proc/{worker}/fd")) < before + 120
        assert len(os.listdir(f"/proc/{worker}/fd")) < before + 120
        session.check()


def test_a_client_that_asks_and_never_listens_is_ended(lab):
    lab = lab("host_memory = 1G")
    session, other = Client.of(lab.server.link).open(), lab.other("opencl")
    lab.server.stop()
    session.send(message(CREATE_CONTEXT, struct.pack("<QIQ", 1, 1, 0)))
    questions = message(GET_FORMATS, struct.pack("<QQ", 1, 1)) * 10000
    with pytest.raises(OSError):
        for _ in range(2000):
            session.send(questions)
    lab.server.start()
    wait_until(lambda: "left too many answers unread" in session.client.query(session).reason)
    assert other("read") == (0, 0)


def test_the_settings_are_read_again_unless_they_are_bad(lab):
    lab = lab("device_memory = 100M")
    running = lab.puppet("opencl")
    assert "again" in lab.reload("[limits]\ndevice_memory = 200M\n[user Tester]\nsessions = 1")
    assert "has limits for 'Tester', who is not a user yet" in lab.server.log
    assert lab.puppet("opencl")("memory")[0] == 200

    complaint = lab.reload("[limits]\ndevice_memory = 300M\nsessions = many")
    assert f"keeping the old settings: {lab.config}:3: 'many' is not a whole number" in complaint
    assert lab.puppet("opencl")("memory")[0] == 200
    assert running("allocate", 50) == 0


def test_a_server_with_no_settings_survives_being_told_to_read_them(server):
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "no settings to read again" in server.log)
    server.run("true")


@pytest.mark.parametrize("gateway", ["running", "restarted", "down"])
def test_a_revoked_users_kernel_stops_and_they_are_told(lab, gateway):
    lab = lab()
    revoked, other = lab.puppet("cuda"), lab.other("cuda")
    assert revoked("launch", 1, ENDLESS) == 0
    if gateway != "running":
        lab.server.restart() if gateway == "restarted" else lab.server.stop()
    lab.server.revoke("tester")
    wait_until(lambda: not is_running(revoked.worker))
    assert other("read") == (0, 0)
    if gateway != "down":
        assert "the session is lost: its user was revoked" in revoked.await_loss()
