"""Help, usage errors and `outboard env`: what needs no server."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from cli_support import link_to, one_line, token_of
from support import OUTBOARD

COMMANDS = [
    "run",
    "env",
    "devices",
    "sessions",
    "kill",
    "move",
    "doctor",
    "join",
    "servers",
    "leave",
    "serve",
    "invite",
    "users",
    "revoke",
    "usage",
]


def test_the_version_and_every_command_are_told(outboard):
    assert re.fullmatch(r"outboard \d+\.\d+\.\d+\n", outboard("--version").stdout)
    assert re.findall(r"^  (\w+) ", outboard("--help").stdout, re.M) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(outboard, command):
    text = outboard(command, "--help").stdout
    assert text.startswith(f"Usage: outboard {command}")
    assert outboard("help", command).stdout == text
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize("command", COMMANDS[: COMMANDS.index("serve")])
def test_the_manual_has_every_option(outboard, command):
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
    assert outboard(command, "--help").stdout.splitlines()[0].removeprefix("Usage: ") in manual


@pytest.mark.parametrize(
    "args, cause",
    [
        ([], "COMMAND is missing"),
        (["fly"], "unknown command 'fly'"),
        (["run"], "PROGRAM is missing"),
        (["run", "--fast", "true"], "unknown option --fast"),
        (["run", "--device"], "--device needs a value"),
        (["devices", "--json=yes"], "--json takes no value"),
        (["leave", "a", "b"], "unexpected argument 'b'"),
        (["join", "--name", "a", "--name=b"], "--name is given too many times"),
        (["join", "--name", "Local"], "reserved"),
        (["join", "--address", "lab:port"], "HOST:PORT"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(outboard, args, cause):
    assert cause in one_line(outboard(*args, status=2))


@pytest.mark.parametrize("before", [[], ["run"], ["leave"], ["devices"], ["join", "--name"]])
def test_a_link_in_the_wrong_place_is_not_repeated(outboard, before):
    link = link_to(1)
    assert token_of(link) not in one_line(outboard(*before, link, status=None))


def test_a_full_disk_is_a_failure(outboard):
    with open("/dev/full", "w") as full:
        assert "cannot write" in outboard("env", stdout=full, status=1).stderr


def after_eval(env, times=1, command=OUTBOARD):
    script = 'eval "$("$0" env)"; ' * times + "exec env -0"
    output = subprocess.check_output(["sh", "-ec", script, command], env=env, text=True)
    return dict(entry.split("=", 1) for entry in output.split("\0") if entry)


def test_env_keeps_awkward_values_as_text_and_is_idempotent(env, build):
    awkward = '/it\'s $(false) `false` \\ "here"\n'
    env |= {"LD_LIBRARY_PATH": awkward, "OCL_ICD_FILENAMES": "other.so"}
    env["ASAN_OPTIONS"] = "verify_asan_link_order=0:detect_leaks=1"
    once = after_eval(env)
    assert once["LD_LIBRARY_PATH"] == f"{build}/lib/outboard:{awkward}"
    assert once["OCL_ICD_VENDORS"] == f"{build}/lib/outboard/vendors"
    assert once["OUTBOARD_SERVERS"] == "local"
    assert "OCL_ICD_FILENAMES" not in once
    assert after_eval(env, times=3) == once


def test_env_adds_the_compiler_that_set_up_installed(outboard, env, build):
    ours = build / "lib/outboard/bin"
    assert json.loads(outboard("env", "--json").stdout)["PATH"] == f"{ours}:{env['PATH']}"
    nvcc = Path(env["HOME"], ".local/share/outboard/cuda/bin/nvcc")
    nvcc.parent.mkdir(parents=True)
    nvcc.touch()
    assert after_eval(env, times=2)["PATH"] == f"{ours}:{nvcc.parent}:{env['PATH']}"


def test_env_passes_on_the_choice_of_servers_and_devices(outboard):
    args = ["--server", link_to(1), "--server=local", "--device", "gpu", "--device", "Xeon E5"]
    variables = json.loads(outboard("env", "--json", *args).stdout)
    assert variables["OUTBOARD_SERVERS"] == f"{link_to(1)},local"
    assert variables["OUTBOARD_DEVICES"] == "gpu,Xeon E5"
    assert "no server is saved as lab" in one_line(outboard("env", "--server", "lab", status=1))


def test_an_installation_may_have_spaces_in_its_path(env, tmp_path):
    root = tmp_path / "my tools"
    (root / "bin").mkdir(parents=True)
    (root / "lib/outboard").mkdir(parents=True)
    shutil.copy(OUTBOARD, root / "bin")
    assert "LD_PRELOAD" not in after_eval(env, command=root / "bin/outboard")

    (root / "lib/outboard/liboutboard-preload.so").touch()
    os.symlink(root / "bin/outboard", tmp_path / "linked")
    variables = after_eval(env, command=tmp_path / "linked")
    assert variables["LD_PRELOAD"] == "liboutboard-preload.so"
    assert variables["LD_LIBRARY_PATH"].split(":")[0] == str(root / "lib/outboard")
