"""Fixtures for all system tests. support.py has the classes behind them."""

import contextlib
import itertools

import pytest

pytest.register_assert_rewrite("support")

from support import BUILD, Outboard, Server, Slowlink, isolated_environment  # noqa: E402


@pytest.fixture(scope="session")
def build():
    """The build tree."""
    return BUILD


@pytest.fixture
def env(tmp_path):
    """The test's environment, with its own HOME and TMPDIR. `outboard` sees changes to it."""
    return isolated_environment(tmp_path / "home")


@pytest.fixture
def outboard(env):
    """outboard("users", "--json").stdout, or outboard("join", "x", status=1).stderr."""
    with contextlib.closing(Outboard(env)) as runner:
        yield runner


@pytest.fixture
def start_server(outboard, tmp_path):
    """start_server(SERVE_ARGUMENT..., env={...}) returns a new Server."""
    directories = (tmp_path / f"server{number}" for number in itertools.count(1))
    with contextlib.ExitStack() as servers:
        yield lambda *args, env=None: servers.enter_context(
            contextlib.closing(Server(outboard, next(directories), *args, env=env))
        )


@pytest.fixture
def server(start_server):
    """A Server of the test's own."""
    return start_server()


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    """One Server for all of a file's tests that only run programs through it."""
    directory = tmp_path_factory.mktemp("shared")
    runner = Outboard(isolated_environment(directory / "home"))
    with contextlib.closing(runner), contextlib.closing(Server(runner, directory)) as server:
        yield server


@pytest.fixture
def slowlink():
    """slowlink(server, "--rtt", 20) returns a new Slowlink."""
    with contextlib.ExitStack() as proxies:
        yield lambda server, *args, **options: proxies.enter_context(
            contextlib.closing(Slowlink(server, *args, **options))
        )
