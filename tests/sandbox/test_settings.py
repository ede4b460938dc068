"""What the operator is told about the sandbox, and what they can change."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from sandbox_support import (
    HERE,
    Intruder,
    Launcher,
    await_log,
    hiding,
    is_real_root,
    may_mount,
    require_whole_sandbox,
    without_capabilities,
)
from support import BUILD, OUTBOARD, TIMEOUT, Server, read_line, wait_until

SAXPY = BUILD / "examples/saxpy"
ISOLATED = ["unshare", "--net"] if is_real_root() else ["unshare", "--map-root-user", "--net"]
GAPS = {
    "Landlock is missing": ({}, hiding("Landlock")),
    "seccomp is missing": ({}, hiding("seccomp")),
    "seccomp's notifications are missing": ({}, hiding("notifications")),
    "root may not change its uid": ({}, without_capabilities("SETUID")),
    "the sandbox is off": ({"OUTBOARD_SANDBOX": "off"}, None),
}


@pytest.fixture(autouse=True)
def whole_sandbox():
    require_whole_sandbox()


@pytest.fixture(params=GAPS)
def gap(request, env):
    """Its words, and an `outboard` that has it."""
    if "root" in request.param and not is_real_root():
        pytest.skip("needs root")
    more, prepare = GAPS[request.param]
    with contextlib.closing(Launcher(env | more, preexec_fn=prepare)) as launcher:
        yield request.param, launcher


def serve_the_network(launcher, state, *options):
    """In a network of its own. Returns the first line of its output, and its log."""
    if subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs a network namespace")
    command = [*ISOLATED, OUTBOARD, "serve", "--listen", "0.0.0.0:0", "--state", state, *options]
    with subprocess.Popen(
        command, env=launcher.env, stdout=-1, stderr=-1, text=True, **launcher.options
    ) as process:
        line = read_line(process.stdout)
        if line:
            process.terminate()
        log = process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == (0 if line else 1)
    return line, log


def test_a_whole_sandbox_may_serve_the_network(env, tmp_path):
    line, log = serve_the_network(Launcher(env), tmp_path / "state")
    assert line.startswith("Listening on 0.0.0.0:") and "sandbox" not in log


def test_a_gap_keeps_a_server_off_the_network_unless_told(gap, tmp_path):
    words, launcher = gap
    line, log = serve_the_network(launcher, tmp_path / "state")
    assert not line and words in log and "--insecure" in log
    line, log = serve_the_network(launcher, tmp_path / "state", "--insecure")
    assert line.startswith("Listening on 0.0.0.0:") and words in log


def test_a_gap_is_named_and_devices_are_still_served(gap, tmp_path):
    words, launcher = gap
    with contextlib.closing(Server(launcher, tmp_path / "server")) as server:
        await_log(server, "outboard: serving ")
        assert words in server.log
        findings = json.loads(launcher("doctor", "--json", "--server", server.link).stdout)
    [finding] = [finding for finding in findings if finding["check"] == "sandbox"]
    assert finding["verdict"] == "warning" and words in finding["text"] and finding["advice"]


def test_the_filter_alone_guards_what_an_old_landlock_does_not(env, outboard, tmp_path):
    launcher = Launcher(env, preexec_fn=hiding("Landlock"))
    with contextlib.closing(launcher), contextlib.closing(Server(launcher, tmp_path)) as server:
        do = Intruder(server, outboard)
        do.open("own", os.O_WRONLY | os.O_CREAT)
        for call in (
            ("openat", HERE, "own", os.O_RDONLY | os.O_TRUNC),
            ("truncate", "own", 0),
            ("symlinkat", "own", HERE, "link"),
            ("kill", server.process.pid, 0),
        ):
            with pytest.raises(PermissionError):
                do(*call)


def test_a_warden_ends_with_its_worker_on_an_old_linux(env, tmp_path):
    launcher = Launcher(env, preexec_fn=hiding("pidfd"))
    with contextlib.closing(launcher), contextlib.closing(Server(launcher, tmp_path)) as server:
        await_log(server, "outboard: serving ")
        children = f"/proc/{server.process.pid}/task/{server.process.pid}/children"
        wait_until(lambda: not Path(children).read_text())


def test_the_private_server_is_sandboxed_too(outboard, tmp_path):
    (secret := tmp_path / "secret").touch()
    with pytest.raises((PermissionError, FileNotFoundError)):
        Intruder(None, outboard, "local").open(secret)
    outboard.env["OUTBOARD_SANDBOX"] = "off"
    Intruder(None, outboard, "local").open(secret)


def test_a_denial_is_explained_and_can_be_lifted(start_server, outboard, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o777)
    attempts = (
        lambda do: do("inotify_init1", 0),
        lambda do: do.open(shared / "new", os.O_WRONLY | os.O_CREAT),
    )
    server = start_server(env={"OUTBOARD_SANDBOX": "explain", "VENDOR_MODE": "fast"})
    do = Intruder(server, outboard)
    for attempt in attempts:
        with pytest.raises(OSError):
            attempt(do)
    assert b"VENDOR_MODE" not in do.read("/proc/self/environ")
    await_log(server, f"worker {do.pid}: the sandbox denied inotify_init1(0, ")
    await_log(server, f"worker {do.pid}: wants to write {shared}/new, which is outside")

    lifted = {"CALLS": "getsid:inotify_init1", "WRITE": shared, "KEEP": "VENDOR_*"}
    settings = {f"OUTBOARD_SANDBOX_{name}": value for name, value in lifted.items()}
    do = Intruder(start_server(env=settings | {"VENDOR_MODE": "fast"}), outboard)
    for attempt in attempts:
        attempt(do)
    assert b"VENDOR_MODE=fast" in do.read("/proc/self/environ")


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("OUTBOARD_SANDBOX", "maybe", "is not one of on, off, explain"),
        ("OUTBOARD_SANDBOX_READ", "/usr:drivers", "'drivers' is not an absolute path"),
        ("OUTBOARD_SANDBOX_CALLS", "read:reed", "there is no system call 'reed'"),
    ],
)
def test_a_meaningless_setting_is_refused(outboard, tmp_path, name, value, complaint):
    command = ("serve", "--listen", "127.0.0.1:0", "--state", tmp_path / "state")
    assert complaint in outboard(*command, env={name: value}, status=1).stderr


def test_a_setting_cannot_open_the_state_to_kernels(start_server, tmp_path):
    server = start_server(env={"OUTBOARD_SANDBOX_READ": tmp_path})
    await_log(server, f"kernels can read {tmp_path}, so the server's state and caches must lie")


def test_a_search_path_opens_only_its_libraries(start_server, outboard, tmp_path):
    for name in ("libdriver.so.1", "notes"):
        (tmp_path / name).write_text("text")
    do = Intruder(start_server(env={"LD_LIBRARY_PATH": f"{tmp_path}::."}), outboard)
    assert do.read(tmp_path / "libdriver.so.1") == b"text"
    with pytest.raises((PermissionError, FileNotFoundError)):
        do.read(tmp_path / "notes")


@pytest.mark.parametrize("mode", ["go+rX", "go="])
def test_it_works_from_a_closed_directory_with_an_awkward_name(
    outboard, start_server, tmp_path, mode
):
    copy = tmp_path / "my [own] {copy}"
    for part in ("bin", "libexec"):
        shutil.copytree(BUILD / part, copy / part)
    shutil.copytree("/etc/OpenCL/vendors", copy / "vendors")
    subprocess.run(["chmod", "-R", mode, copy], check=True)
    (tmp_path / "link").symlink_to(copy)
    copy.chmod(0o700)

    outboard.program = copy / "bin/outboard"
    server = start_server(env={"OCL_ICD_VENDORS": tmp_path / "link/vendors"})
    outboard.program = OUTBOARD
    assert "1000000 of 1000000" in server.run(SAXPY).stdout
    if mode != "go=" and may_mount():
        status = Intruder(server, outboard).read("/proc/self/status")
        assert b"CapPrm:\t0000000000000000" in status


def test_a_cache_is_trimmed_after_a_worker_that_did_not(start_server, outboard, env, tmp_path):
    env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    (config := tmp_path / "server.ini").write_text("cache_size = 1M\n")
    (old := tmp_path / "cache/outboard/users/tester/old/file").parent.mkdir(parents=True)
    old.write_bytes(os.urandom(2 << 20))
    server = start_server("--config", config)
    link = {"OUTBOARD_SERVERS": server.link}
    outboard.start("run", "--", BUILD / "tests/sandbox/intruder", "idle", env=link, stdin=-1)
    wait_until((old.parent.parent / "programs-1").exists)
    server.kill_workers()
    wait_until(lambda: not old.exists())
