"""What strangers and confused clients can send to the port."""

import contextlib
import json
import random
import resource
import socket
import ssl
import struct
import time
from pathlib import Path

import pytest
from support import process_status, wait_until
from wire_client import CALL_TYPE, ECHO, LOGIN, Client, decode, is_closed, message, tls_context

TYPED = {"Content-Type": CALL_TYPE}
HALF_OPEN = [b"", b"OUTB", b"OUTBOARD123", b"\x16", b"\x16\x03\x01\x02\x00\x01"]


@pytest.fixture
def client(shared_server):
    return Client.of(shared_server.link)


def connect_and_send(client, data):
    connection = client.connect()
    with contextlib.suppress(ConnectionError):
        connection.sendall(data)
    return connection


@pytest.mark.parametrize(
    "method, path, body, headers, status",
    [
        ("GET", "/", None, {}, 404),
        ("POST", "/v2/call", b"x", TYPED, 404),
        ("GET", "/v1/call", None, {}, 405),
        ("POST", "/v1/call", b"x", {}, 415),
        ("POST", "/v1/call", b"x", {"Content-Type": CALL_TYPE + "2"}, 415),
        ("POST", "/v1/call", [b"chunked"], TYPED, 411),
        ("POST", "/v1/call", None, TYPED | {"Content-Length": str(4 * 2**20 + 1)}, 413),
        ("POST", "/v1/call", b"", TYPED, 400),
        ("POST", "/v1/call", message(LOGIN, b"short"), TYPED, 400),
        ("POST", "/v1/call", message(ECHO, bytes(8)), TYPED, 400),
        ("POST", "/v1/call", message(0xFFFF), TYPED, 400),
    ],
)
def test_what_is_not_a_call_gets_its_status(client, method, path, body, headers, status):
    connection = client.https()
    connection.request(method, path, body, headers)
    assert connection.getresponse().status == status


def test_large_calls_give_their_memory_back(client):
    for _ in range(3):
        assert client.login(program="a" * 4_000_000).kind == "welcome"


def test_stalled_uploads_leave_room_for_log_ins(server):
    client = Client.of(server.link)
    headers = TYPED | {"Content-Length": str(4 * 2**20), "Expect": "100-continue"}
    stalled = [client.https() for _ in range(3)]
    statuses = []
    for connection in stalled:
        connection.request("POST", "/v1/call", None, headers)
        statuses.append(connection.sock.recv(100).split()[1])
    assert statuses == [b"100", b"100", b"503"]
    assert client.login().kind == "welcome"


def test_old_tls_is_refused(client):
    context = tls_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises((ssl.SSLError, ConnectionError)):
        context.wrap_socket(client.connect())


def test_plain_http_gets_a_hint(client):
    connection = connect_and_send(client, b"GET / HTTP/1.1\r\nHost: a-long-enough-name\r\n\r\n")
    assert b"speaks only TLS" in connection.recv(1000)


def test_an_unknown_session_is_closed(client):
    assert connect_and_send(client, b"OUTBOARD" + bytes(16)).recv(1) == b""


def test_a_preamble_may_arrive_in_pieces(client):
    def dribble(connection, data):
        for byte in data:
            connection.sendall(bytes([byte]))
            time.sleep(0.002)

    client.open().attach(dribble)


def test_garbage_harms_no_session(client):
    session, seeded = client.open(), random.Random(1)
    for start in [*HALF_OPEN, b"OUTBOARD" + session.id] * 20:
        connection = connect_and_send(client, start + seeded.randbytes(seeded.randrange(3000)))
        if seeded.randrange(2):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()
        session.check()
    session.attach()
    assert client.login().kind == "welcome"


def test_damaged_log_ins_are_never_welcomed(client):
    seeded, body = random.Random(2), client.login_message()
    start, connections = body.index(client.credentials), []
    for _ in range(100):
        connection, damaged = client.https(), bytearray(body)
        damaged[start + seeded.randrange(len(client.credentials))] ^= seeded.randrange(1, 256)
        connection.request("POST", "/v1/call", damaged, TYPED)
        connections.append(connection)
    # Failures are answered slowly, so they wait side by side.
    for connection in connections:
        response = connection.getresponse()
        answer = response.read()
        assert response.status == 400 or decode(answer).kind == "denied"


def test_a_crowd_of_strangers_is_bounded_and_shuts_nobody_out(server):
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    client, descriptors = Client.of(server.link), Path(f"/proc/{server.process.pid}/fd")
    session = client.open()
    crowd = [connect_and_send(client, start) for start in HALF_OPEN * 180]

    client.open()
    session.attach()
    assert len(list(descriptors.iterdir())) < 600
    assert is_closed(crowd[0])
    for connection in crowd:
        connection.close()
    wait_until(lambda: len(list(descriptors.iterdir())) < 20)


def test_running_out_of_descriptors_is_survived(server):
    client = Client.of(server.link)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (48, 48))
    crowd = [client.connect() for _ in range(64)]
    assert is_closed(crowd[0])
    for connection in crowd:
        connection.close()
    wait_until(lambda: client.login().kind == "welcome")


def test_waiting_takes_no_cpu(server):
    client = Client.of(server.link)
    waiting = [client.open(), client.https(), *(connect_and_send(client, s) for s in HALF_OPEN)]

    def rests():
        before = process_status(server.process.pid)[11:13]
        time.sleep(0.3)
        return process_status(server.process.pid)[11:13] == before

    wait_until(rests, timeout=5)
    waiting[0].check()


def test_the_real_client_gets_through_a_proxy(outboard, shared_server, slowlink):
    proxy = slowlink(shared_server, "--rtt", 2)
    assert json.loads(outboard("devices", "--json", env={"OUTBOARD_SERVERS": proxy.link}).stdout)
    assert proxy.stop()["connections"] > 0
    wait_until(lambda: "runs outboard" in shared_server.log)
