"""The `lab` fixture."""

import pytest

pytest.register_assert_rewrite("moving")

from moving import Lab  # noqa: E402


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    """A file's tests share their servers, and so the programs that those have compiled."""
    yield shared_lab
    shared_lab.reset()
