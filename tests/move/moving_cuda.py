"""What the tests of CUDA's moves share."""

import subprocess

from support import BUILD, TIMEOUT, wait_until

PROGRAMS = BUILD / "tests" / "cuda" / "programs"
PORTABLE = BUILD / "libexec" / "outboard" / "liboutboard-portable.so"
TWO_DEVICES = {"POCL_DEVICES": "pthread pthread"}


class Traveller:
    """A program of tests/cuda/programs/rounds.h. It checks its own results in every round."""

    def __init__(self, lab, name, *arguments, on="a", options=()):
        self.lab, self.output = lab, lab.directory / "rounds"
        command = ("run", "--server", on, *options, "--", PROGRAMS / name, *arguments)
        with self.output.open("w") as output:
            self.process = lab.outboard.start(*command, stdin=subprocess.PIPE, stdout=output)
        self.await_rounds(1)

    def lines(self):
        return self.output.read_text().splitlines()

    def await_rounds(self, count):
        wait_until(lambda: len(self.lines()) >= count or self.process.poll() is not None, TIMEOUT)
        assert self.process.poll() is None, self.process.stderr.read()

    def go_on(self):
        """Waits for a whole round that starts after this moment."""
        self.await_rounds(len(self.lines()) + 2)

    def tour(self, targets):
        """Returns the MiB of each move."""
        sizes = []
        for target in targets:
            sizes.append(self.lab.move(target))
            self.go_on()
        return sizes

    def refusal(self, target):
        cause = self.lab.refusal(target)
        self.go_on()
        return cause

    def finish(self):
        """Returns its standard error."""
        said = self.process.communicate(timeout=TIMEOUT)[1]
        assert self.process.returncode == 0, said
        lines = self.lines()
        assert lines == [f"round {number + 1}" for number in range(len(lines))]
        return said


def ensure_servers(lab, names, env, *args):
    for name in names:
        if name not in lab.servers:
            lab.add(name, *args, env=env)


def as_nvidia(directory, source=""):
    """A server's environment in which the portable driver, with those changes, is NVIDIA's."""
    directory.mkdir(exist_ok=True)
    command = ["cc", "-shared", "-Wl,--no-as-needed", PORTABLE, f"-Wl,-rpath,{PORTABLE.parent}"]
    command += ["-xc", "-", "-o", directory / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    return {"LD_LIBRARY_PATH": directory, "OUTBOARD_CUDA_DRIVER": "nvidia"}
