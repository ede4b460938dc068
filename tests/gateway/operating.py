"""What the tests of running a server share."""

import base64
import json
import re
import subprocess

from support import BUILD, TIMEOUT, read_line, wait_until
from wire_client import LINK, Client

TENANT = BUILD / "tests" / "gateway" / "tenant"
# Otherwise a sanitizer would take a kernel's fault for its own to report.
PLAIN_FAULTS = dict.fromkeys(["ASAN_OPTIONS", "TSAN_OPTIONS"], "handle_segv=0")
SAMPLE = re.compile(r'(\w+(?:\{(?:\w+="(?:[^"\\]|\\["\\])*",?)+\})?) (-?[\d.]+(?:e[+-]\d+)?)')


class Tenant:
    """tenant.c, running on a server, or with none on a private one."""

    def __init__(self, outboard, link=None, seed=1):
        env = {"OUTBOARD_SERVERS": link, "OUTBOARD_LEASE": TIMEOUT}
        self.process = outboard.start("run", TENANT, seed, env=env, stdin=subprocess.PIPE)

    def tell(self, line="step"):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def answer(self):
        return read_line(self.process.stdout, TIMEOUT).strip()

    def step(self, line="step"):
        self.tell(line)
        return self.answer()

    def finish(self):
        """Returns the lines of its standard error."""
        errors = self.process.communicate(timeout=TIMEOUT)[1]
        assert self.process.returncode == 0, errors
        return errors.splitlines()


def started_tenant(outboard, link=None):
    tenant = Tenant(outboard, link)
    assert tenant.step() == "right"
    return tenant


def sessions(outboard, *args):
    return json.loads(outboard("sessions", "--json", *args).stdout)


def usage(server, *args):
    return json.loads(server.outboard("usage", "--json", "--state", server.state, *args).stdout)


def await_no_sessions(server, timeout=30):
    """A session's files go once all else about it has been recorded."""
    wait_until(lambda: not any((server.state / "sessions").iterdir()), timeout)


def get_metrics(client, link=None):
    """The response and its text. `link` gives the name and password."""
    headers = {}
    if link:
        secret = ":".join(LINK.fullmatch(link).groups()[:2])
        headers["Authorization"] = "Basic " + base64.b64encode(secret.encode()).decode()
    connection = client.https()
    connection.request("GET", "/metrics", headers=headers)
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    return response, text


def metrics(server, link=None):
    """Each sample's value, by its name and labels. Every line must be well formed."""
    response, text = get_metrics(Client.of(server.link), link)
    assert response.status == 200 and "version=0.0.4" in response.getheader("Content-Type")
    samples = [SAMPLE.fullmatch(line) for line in text.splitlines() if not line.startswith("# ")]
    assert all(samples), text
    assert all(f"# TYPE {each[1].partition('{')[0]} " in text for each in samples)
    return {each[1]: float(each[2]) for each in samples}
