"""`outboard sessions`, `kill` and `usage`, and the metrics."""

import shutil
import ssl
import subprocess

import pytest
from operating import await_no_sessions, get_metrics, metrics, sessions, started_tenant, usage
from support import free_port, wait_until
from wire_client import KILL, Client, message

MIB = 1 << 20


def ids(outboard, *args):
    return [row["id"] for row in sessions(outboard, *args)]


def label(session):
    return session.id[:4].hex()


def test_a_program_is_listed_killed_and_accounted_for(outboard, env, server):
    env["OUTBOARD_SERVERS"] = server.link
    admin = server.invite("boss", "--admin")
    tenant = started_tenant(outboard, server.link)

    [row] = sessions(outboard)
    assert row["memory_bytes"] >= MIB
    facts = {"user": "tester", "address": "127.0.0.1", "program": "tenant", "devices": [0]}
    assert row.items() >= (facts | {"server": server.address, "connected": True}).items()
    cells = outboard("sessions").stdout.splitlines()[1].split()
    assert cells[:5] + cells[-1:] == [row["id"], server.address, "tester", "tenant", "0", "yes"]
    running = metrics(server, admin)
    assert running['outboard_user_sessions{user="tester"}'] == 1
    assert running["outboard_sessions_connected"] == running["outboard_logins_total"] == 1
    [used] = [
        v for k, v in running.items() if k.startswith('outboard_device_memory_bytes{device="0"')
    ]
    assert used == running["outboard_memory_bytes"] == row["memory_bytes"]

    assert row["id"] in outboard("kill", row["id"][:3].upper(), "--server", admin).stdout
    assert sessions(outboard) == []
    await_no_sessions(server)
    assert tenant.step() == "error"
    [line] = [line for line in tenant.finish() if "lost" in line]
    assert "boss ended it with `outboard kill`" in line

    [record] = usage(server)
    assert record.items() >= (facts | {"id": row["id"], "cause": "killed"}).items()
    assert record["peak_memory_bytes"] >= MIB and record["cpu_seconds"] > 0
    assert record["bytes_in"] > 0 and record["bytes_out"] > 0
    assert record["started"] <= record["ended"]
    [totals] = usage(server, "--totals")
    assert (totals["sessions"], totals["bytes_out"]) == (1, record["bytes_out"])
    assert usage(server, "--user", "boss") == [] and usage(server, "--days", 1) == [record]
    assert "killed" in outboard("usage", "--state", server.state).stdout.splitlines()[1]
    ended = metrics(server, admin)
    assert ended['outboard_session_ends_total{cause="killed"}'] == 1
    assert ended["outboard_sessions"] == ended["outboard_memory_bytes"] == 0
    assert ended['outboard_user_sent_bytes_total{user="tester"}'] == record["bytes_out"]
    assert all(ended[name] >= value for name, value in running.items() if "_total" in name)


def test_another_user_can_neither_see_nor_end_a_session(outboard, server):
    session, other = Client.of(server.link).open(), server.invite("other")
    assert ids(outboard, "--server", other) == []
    assert (
        "there is no session"
        in outboard("kill", label(session), "--server", other, status=1).stderr
    )

    stranger = Client.of(other)
    real, made_up = (
        stranger.send(message(KILL, stranger.credentials + each))()
        for each in (session.id, bytes(16))
    )
    assert real == made_up and real.kind == "failure"
    session.check()


@pytest.mark.parametrize("running", [True, False])
def test_the_operator_needs_no_link_and_no_gateway(outboard, server, running):
    client = Client.of(server.link)
    doomed, spared = client.open(), Client.of(server.invite("other")).open()
    if not running:
        server.stop()
    assert ids(outboard, "--state", server.state) == [label(doomed), label(spared)]
    outboard("kill", label(doomed), "--state", server.state)
    assert ids(outboard, "--state", server.state) == [label(spared)]

    if not running:
        server.start()
    assert "the server's operator ended it" in client.query(doomed).reason
    wait_until(lambda: [row for row in usage(server) if row["bytes_in"]])
    spared.check()


def test_an_id_is_kept_from_server_to_server_and_must_be_unambiguous(outboard, start_server):
    a, b = start_server(), start_server()
    both = ("--server", a.link, "--server", b.link)
    first = Client.of(a.link).login(continues=b"\xab\xcd\0\1")
    second = Client.of(b.link).login(continues=first.id[:4])
    Client.of(b.link).login(continues=b"\xab\xcd\0\2")
    assert first.id != second.id
    assert ids(outboard, *both) == ["abcd0001", "abcd0001", "abcd0002"]

    assert "more than one session" in outboard("kill", "abcd", *both, status=1).stderr
    assert "no session 0" in outboard("kill", "0", "abcd0001", *both, status=1).stderr
    assert ids(outboard, *both) == ["abcd0002"]

    namesake = Client.of(b.invite("other")).login(continues=b"\xab\xcd\0\2")
    assert namesake.id.hex() in outboard("kill", "abcd0002", "--state", b.state, status=1).stderr
    outboard("kill", namesake.id.hex(), "--state", b.state)
    assert [row["user"] for row in sessions(outboard, "--state", b.state)] == ["tester"]


def test_a_program_on_a_private_server_is_found(outboard):
    assert sessions(outboard) == []
    tenant = started_tenant(outboard)
    [row] = sessions(outboard)
    assert (row["server"], row["program"]) == ("local", "tenant")
    outboard("kill", row["id"], "--server", "local")
    wait_until(lambda: tenant.step() == "error")
    [line] = [line for line in tenant.finish() if "lost" in line]
    assert "`outboard kill`" in line


def test_a_server_that_is_down_costs_a_warning_unless_all_are(outboard, server):
    down = server.link_through(free_port())
    result = outboard("sessions", "--json", "--server", down, "--server", server.link)
    assert result.stdout == "[]\n" and result.stderr.count("cannot use the server") == 1
    assert outboard("sessions", "--server", down, status=1).stdout == ""


def test_a_broken_link_shows_and_a_resume_is_counted(outboard, server):
    session = Client.of(server.link).open()
    session.tls.close()
    wait_until(lambda: not sessions(outboard, "--server", server.link)[0]["connected"])
    session.attach()
    assert sessions(outboard, "--server", server.link)[0]["connected"]
    assert metrics(server)["outboard_resumes_total"] == 1


def test_a_programs_name_stays_text(outboard, server):
    client = Client.of(server.link)
    session = client.login(program='é\x1b[2J\n\t\x9b\u202e"' + "€" * 100)
    tamed = 'é?[2J???????"€'
    assert sessions(outboard, "--server", server.link)[0]["program"].startswith(tamed)
    assert tamed in outboard("sessions", "--server", server.link).stdout
    assert tamed in outboard("kill", label(session), "--server", server.link).stdout
    assert tamed in outboard("usage", "--state", server.state).stdout
    assert tamed in server.log_path.read_text(errors="strict")


@pytest.mark.parametrize(
    "args, cause",
    [
        (["kill"], "SESSION is missing"),
        (["kill", ""], "not a session's id"),
        (["kill", "12", "a.out"], "not a session's id"),
        (["sessions", "--state", "x", "--server", "y"], "not both"),
        (["usage", "--days", "soon"], "whole number"),
    ],
)
def test_wrong_usage_is_named(outboard, args, cause):
    assert cause in outboard(*args, status=2).stderr


def test_only_an_administrator_reads_users_metrics(server):
    client, admin = Client.of(server.link), server.invite("boss", "--admin")
    client.end(client.login())
    await_no_sessions(server)
    for link in (server.link, admin.replace("boss:", "tester:")):
        response, text = get_metrics(client, link)
        assert response.status == 401 and "outboard_" not in text
        assert response.getheader("WWW-Authenticate").startswith("Basic")

    anonymous = metrics(server)
    assert not any("tester" in name for name in anonymous)
    assert any("tester" in name for name in metrics(server, admin))
    assert anonymous['outboard_refusals_total{cause="denied"}'] == 2
    assert anonymous['outboard_session_ends_total{cause="abandoned"}'] == 1
    assert anonymous["process_open_fds"] > 3 and anonymous["process_resident_memory_bytes"] > MIB


def test_a_scraper_can_verify_the_self_made_certificate(server):
    context = ssl.create_default_context(cafile=server.state / "identity.pem")
    context.hostname_checks_common_name = False
    context.wrap_socket(Client.of(server.link).connect(), server_hostname="outboard").close()


@pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus is not installed")
def test_prometheus_finds_no_fault_in_the_metrics(server):
    client = Client.of(server.link)
    client.open()
    text = get_metrics(client, server.invite("boss", "--admin"))[1]
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
