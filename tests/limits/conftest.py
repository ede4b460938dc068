import pytest

pytest.register_assert_rewrite("limits_support")

from limits_support import APIS, Lab  # noqa: E402


@pytest.fixture
def lab(start_server, tmp_path):
    """lab("sessions = 1") returns a Lab."""
    return lambda limits="", env=None: Lab(start_server, tmp_path, limits, env)


@pytest.fixture(params=APIS)
def api(request):
    return request.param
