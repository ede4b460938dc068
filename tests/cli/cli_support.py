"""What the tests of the client commands share."""

import contextlib
import json
import os
from pathlib import Path

from support import BUILD, is_running

PROBE = BUILD / "tests" / "cli" / "probe"


def one_line(result):
    """The text of the only line that the command wrote."""
    assert result.stdout == ""
    assert result.stderr.startswith("outboard: ") and result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def token_of(link):
    return link.split(":")[2].partition("@")[0]


def link_to(port, host="127.0.0.1"):
    """Well formed, but no server would accept it."""
    return f"outboard://nobody:{'ab' * 16}@{host}:{port}/{'cd' * 32}"


def listed(outboard, command, field, *args, **options):
    return [row[field] for row in json.loads(outboard(command, "--json", *args, **options).stdout)]


def saved_list(env):
    return Path(env["HOME"], ".config", "outboard", "servers")


def processes_of(env):
    """The command line and the variables of each process whose environment names our TMPDIR. A
    worker's is wiped, but it works there."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            variables = (process / "environ").read_bytes()
            is_worker = (process / "comm").read_text() == "outboard-worker\n"
            marks = os.readlink(process / "cwd").encode() if is_worker else variables
            if env["TMPDIR"].encode() in marks and is_running(process.name):
                yield (process / "cmdline").read_bytes(), variables


def leftovers(env):
    """The test's temporary files, and its processes' command lines."""
    return [*Path(env["TMPDIR"]).iterdir(), *(command for command, _ in processes_of(env))]
