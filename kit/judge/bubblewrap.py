"""The bubblewrap command line.

The process model, as an ordinary user:

    judge -> bwrap -> init of a new PID namespace -> python -m kit.runner

The sandbox has its own user, PID, network, IPC and mount namespaces, and may make no more user
namespaces. Killing its init kills everything in it, and so does the judge's death.

As root, that would map the sandbox's user to root on the host. So `as_nobody.py` runs first. It
mounts the same paths where anyone can reach them (Python may live in /root), changes to the user
`nobody`, and replaces itself with the same bwrap command. The processes are then as above.
"""

import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from kit import paths
from kit.judge import libraries
from kit.judge.gpu import Gpu
from kit.judge.limits import Limits

ADVICE = (
    "Started by root, the sandbox runs as `nobody`: Python's files must be world-readable, and "
    "/dev/nvidia* world-writable."
)
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
# Not all of /usr: containers keep projects in /usr/src. Compilers are for torch.compile.
_SYSTEM = [
    *(f"{top}/{name}" for top in ("", "/usr") for name in ("bin", "sbin", "lib", "lib64")),
    *("/usr/libexec", "/usr/include", "/etc/alternatives", "/etc/ld.so.cache"),
    *("/sys/devices/system/cpu", "/sys/devices/system/node"),
]
_GPU_FILES = ["/sys", "/usr/local/cuda", "/usr/local/nvidia"]
_GPU_DEVICES = ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/dxg"]
_PREFIX_PARTS = ["bin", "lib", "lib64", "include", "pyvenv.cfg"]
_PACKAGE_FOLDERS = ("/site-packages", "/dist-packages")
_CONDA_PARTS = ["targets", "nvvm"]  # where conda keeps CUDA; lib and bin hold links to it


def site_folders() -> list[Path]:
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [Path(folder) for folder in [*site.getsitepackages(), *user]]


def _prefixes() -> set[Path]:
    return {Path(sys.base_prefix), Path(sys.prefix)}


def _python_hops() -> list[Path]:
    """A virtual environment's python can be a link that passes through other folders."""
    return list(libraries.hops(Path(sys.executable)))


def _outermost(wanted: Iterable[Path]) -> set[Path]:
    present = {path for path in wanted if path.exists()}
    return {path for path in present if not present.intersection(path.parents)}


def _installed(gpu: Gpu | None) -> set[Path]:
    """Parts of each prefix, never the whole: a prefix can be a home folder or a checkout."""
    python = [
        prefix / part
        for prefix in _prefixes()
        for part in _PREFIX_PARTS + (_CONDA_PARTS if (prefix / "conda-meta").is_dir() else [])
    ]
    # A .pth file can add another environment's packages, as scripts/start does to reuse a torch.
    python += [Path(each).absolute() for each in sys.path if each.endswith(_PACKAGE_FOLDERS)]
    kit = [paths.PACKAGE, paths.PACKAGE.parent / "benchmark.py"]
    cuda = [Path(name) for name in _GPU_FILES] if gpu else []
    cuda += [path.resolve() for path in cuda]  # /usr/local/cuda is a link to one version
    return _outermost([*map(Path, _SYSTEM), *cuda, *python, *_python_hops(), *site_folders(), *kit])


def _readable(gpu: Gpu | None, private: list[Path]) -> list[Path]:
    installed = _installed(gpu)
    searched = [*libraries.search_path(installed), *(libraries.cached_folders() if gpu else ())]
    files = libraries.missing(installed, [prefix / "lib" for prefix in _prefixes()], searched)
    return sorted(installed | {f for f in files if not libraries.within(f.resolve(), private)})


def _mounts(readable: list[Path], gpu: Gpu | None) -> list[str]:
    # bubblewrap would make the folders on the way private to their owner.
    folders = sorted({folder for path in readable for folder in path.parents[:-1]})
    arguments = [word for folder in folders for word in ("--dir", str(folder))]
    links = set(filter(Path.is_symlink, _python_hops()))  # kept, so that Python finds its prefix
    for path in readable:
        if path in links:
            arguments += ["--symlink", str(path.readlink()), str(path)]
        else:
            arguments += ["--ro-bind", str(path), str(path)]
    for device in [*_GPU_DEVICES, *gpu.device_files()] if gpu else ():
        arguments += ["--dev-bind-try", device, device]
    return arguments


def _hide(private: Iterable[Path], readable: list[Path]) -> list[str]:
    """Covers any private folder that happens to lie inside a readable one."""
    return [
        word
        for folder in private
        for path in readable
        if folder.is_dir() and path.resolve() in folder.parents
        for covered in [str(path / folder.relative_to(path.resolve()))]
        for word in ("--tmpfs", covered, "--remount-ro", covered)
    ]


def command(limits: Limits, gpu: Gpu | None, private: Iterable[Path] = ()) -> list[str]:
    """What to put before a command to run it in the sandbox."""
    bwrap = Path(shutil.which("bwrap") or "bwrap").resolve()
    hidden = [paths.home(), paths.RECIPES, *private]
    readable = _readable(gpu, hidden)
    scratch = ["--size", str(limits.scratch_bytes), "--tmpfs"]
    sandbox = [
        *(str(bwrap), "--unshare-all", "--unshare-user", "--disable-userns"),
        *("--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "sandbox"),
        *("--proc", "/proc", "--dev", "/dev", *scratch, "/dev/shm", *scratch, "/tmp"),
        *_mounts(readable, gpu),
        *_hide(hidden, readable),
        *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp", "--"),
    ]
    if os.geteuid() != 0:
        return sandbox
    # A bubblewrap from conda finds its libraries beside its own folder.
    needed = sorted(_outermost([*readable, bwrap, bwrap.parent.parent / "lib"]))
    script = Path(__file__).with_name("as_nobody.py")
    return [sys.executable, "-I", "-S", str(script), *map(str, needed), "--", *sandbox]


def environment(gpu: Gpu | None) -> dict[str, str]:
    """Only what Python, the loader and the compilers need to find their files."""
    variables = {"PATH": f"{Path(sys.executable).parent}:{SYSTEM_PATH}", "HOME": "/tmp"}
    variables["USER"] = "sandbox"  # there is no /etc/passwd to look it up in
    if site.ENABLE_USER_SITE:
        variables["PYTHONUSERBASE"] = site.getuserbase()
    if folders := libraries.search_path(_installed(gpu)):
        variables["LD_LIBRARY_PATH"] = ":".join(map(str, folders))
    return variables


def obstacle() -> str | None:
    """Why bubblewrap cannot run here and how to mend that, or None if it can."""
    if sys.platform != "linux":
        return "bubblewrap runs only on Linux. On Windows, use WSL 2."
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed. Install it: apt install bubblewrap"
    trial = subprocess.run(
        [*command(Limits(), None), "true"], env=environment(None), capture_output=True, text=True
    )
    if trial.returncode == 0:
        return None
    return (
        f"bubblewrap does not start ({trial.stderr.strip()}). It must be version 0.8 or later and "
        "be allowed to make user namespaces. For Ubuntu 24.04, see the kit's docs/sandbox.md. For "
        "Docker, see what the worker is granted in docs/deploy.md."
    )
