"""The server's side built for 64-bit ARM, and its portable driver on ARM's PoCL, under an emulator.

The libraries are unpacked from the machine's own package sources into the build tree, once.
"""

import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support import BUILD

SOURCE = Path(__file__).parents[2]
HOME = BUILD / "tests" / "portable" / "arm"
ROOT = HOME / "root"
LIBRARIES = ROOT / "usr" / "lib" / "aarch64-linux-gnu"
TOOLS = "aarch64-linux-gnu-"
PACKAGES = 'echo pocl-opencl-icd "${library_packages[@]}" "${test_library_packages[@]}"'

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64"
    or "ID=debian" not in Path("/etc/os-release").read_text().split(),
    reason="only Debian's package sources serve both x86-64 and ARM",
)


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def fetch_libraries():
    apt, unpacked = HOME / "apt", HOME / "unpacked"
    for directory in (apt / "lists" / "partial", apt / "archives" / "partial"):
        directory.mkdir(parents=True, exist_ok=True)
    (apt / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State": apt,
        "Dir::State::status": apt / "status",
        "Dir::Cache": apt,
    }
    command = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
    packages = output_of("bash", "-c", f". scripts/lib/packages.sh; {PACKAGES}", cwd=SOURCE)
    output_of(*command, "update")
    output_of(*command, "install", "-dy", "--no-install-recommends", *packages.split())

    for package in apt.glob("archives/*.deb"):
        output_of("dpkg", "-x", package, unpacked)
    for link in unpacked.rglob("*"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(ROOT / target.relative_to("/"))
    unpacked.rename(ROOT)
    shutil.rmtree(apt)


@pytest.fixture(scope="module")
def tree():
    if not ROOT.exists():
        fetch_libraries()
    modules = f"{LIBRARIES}/pkgconfig:{ROOT}/usr/share/pkgconfig"
    settings = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_C_COMPILER": f"{TOOLS}gcc",
        "CMAKE_SYSROOT": ROOT,
        "CMAKE_FIND_ROOT_PATH_MODE_PROGRAM": "NEVER",
        "CMAKE_EXE_LINKER_FLAGS": f"-Wl,-rpath-link,{LIBRARIES}",
        "OUTBOARD_WERROR": "ON",
        "NVCC": os.environ["NVCC"],
    }
    tree = HOME / "build"
    output_of(
        *("cmake", "-G", "Ninja", "-S", SOURCE, "-B", tree),
        *(f"-D{name}={value}" for name, value in settings.items()),
        env=os.environ | {"PKG_CONFIG_LIBDIR": modules, "PKG_CONFIG_SYSROOT_DIR": str(ROOT)},
    )
    targets = ["outboard", "outboard-worker", "test_portable_processor", "test_portable_lockstep"]
    subprocess.run(["cmake", "--build", tree, "--target", *targets], check=True)
    return tree


def provide_linker(directory):
    """PoCL starts one, which runs outside the emulator and so must be this machine's."""
    libraries = [*ROOT.glob("usr/lib/gcc/*/*"), LIBRARIES]
    command = [shutil.which(f"{TOOLS}ld"), f"--sysroot={ROOT}", *(f"-L{d}" for d in libraries)]
    script = directory / "aarch64-unknown-linux-gnu-ld"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)


def emulate(directory, *command, **settings):
    """On a Raspberry Pi 4's processor."""
    provide_linker(directory)
    settings |= {
        "PATH": str(directory),
        "LD_LIBRARY_PATH": str(LIBRARIES),
        "OCL_ICD_VENDORS": str(ROOT / "etc" / "OpenCL" / "vendors"),
        "POCL_CACHE_DIR": str(directory / "cache"),
    }
    emulator = [shutil.which("qemu-aarch64"), "-cpu", "cortex-a72", "-L", ROOT]
    return output_of(*emulator, *command, env=settings)


def test_the_command_starts(tree, tmp_path):
    assert "outboard" in emulate(tmp_path, tree / "bin" / "outboard", "--version")


@pytest.mark.parametrize("emitter", ["vector", "scalar"])
def test_kernels_give_right_results(tree, tmp_path, emitter):
    program = tree / "tests" / "portable" / "test_portable_processor"
    emulate(tmp_path, program, OUTBOARD_PTX_EMITTER=emitter)

    # The emulator keeps x86-64's stronger order of memory, so it would not miss a fence.
    code = output_of(f"{TOOLS}objdump", "-d", *tmp_path.rglob("*.so"))
    assert code.count("dmb\tish") >= 2


def test_warps_leave_lockstep(tree, tmp_path):
    program = tree / "tests" / "portable" / "test_portable_lockstep"
    emulate(tmp_path, program, OUTBOARD_PTX_EMITTER="vector")
