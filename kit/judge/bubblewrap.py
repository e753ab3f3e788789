"""The bubblewrap command line.

The process model, as an ordinary user:

    judge -> bwrap -> init of a new PID namespace -> python -m kit.runner

The sandbox has its own user, PID, network, IPC and mount namespaces, and may make no more user
namespaces. Killing its init kills everything in it, and so does the judge's death.

As root, that would map the sandbox's user to root on the host. So an outer bubblewrap first
mounts the same paths where anyone can reach them (Python may live in /root), `setpriv` drops to
`nobody`, and the same inner command runs there:

    judge -> bwrap -> init -> setpriv, then bwrap -> init -> python -m kit.runner
"""

import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from kit import paths
from kit.judge.gpu import Gpu
from kit.judge.limits import Limits

NOBODY = "65534"
ADVICE = "Started by root, the sandbox runs as `nobody`: Python's files must be world-readable."
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
# Not all of /usr: containers keep projects in /usr/src. Compilers are for torch.compile.
_SYSTEM = [
    *(f"{top}/{name}" for top in ("", "/usr") for name in ("bin", "sbin", "lib", "lib64")),
    *("/usr/libexec", "/usr/include", "/etc/alternatives", "/etc/ld.so.cache"),
    *("/sys/devices/system/cpu", "/sys/devices/system/node"),
]
_GPU_FILES = ["/sys", "/usr/local/cuda", "/usr/local/nvidia"]
_GPU_DEVICES = ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/dxg"]


def site_folders() -> list[Path]:
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [Path(folder) for folder in [*site.getsitepackages(), *user]]


def _readable(gpu: Gpu | None) -> list[Path]:
    """Parts of each prefix, never the whole: a prefix can be a home folder or a checkout."""
    python = [
        Path(prefix, part)
        for prefix in (sys.base_prefix, sys.prefix)
        for part in ("bin", "lib", "lib64", "include", "pyvenv.cfg")
    ]
    hop = Path(sys.executable)
    while hop.is_symlink():  # a virtual environment's python can pass through other folders
        hop = Path(os.path.normpath(hop.parent / hop.readlink()))
        python.append(hop)
    kit = [paths.PACKAGE, paths.PACKAGE.parent / "benchmark.py"]
    system = map(Path, _SYSTEM + (_GPU_FILES if gpu else []))
    wanted = {path for path in [*system, *python, *site_folders(), *kit] if path.exists()}
    return sorted(path for path in wanted if not wanted.intersection(path.parents))


def _mounts(readable: list[Path], gpu: Gpu | None) -> list[str]:
    # bubblewrap would make the folders on the way private to their owner.
    folders = sorted({folder for path in readable for folder in path.parents[:-1]})
    arguments = [word for folder in folders for word in ("--dir", str(folder))]
    for path in readable:
        if path.is_symlink() and path.is_file():  # as a link, so that Python finds its prefix
            arguments += ["--symlink", str(path.readlink()), str(path)]
        else:
            arguments += ["--ro-bind", str(path), str(path)]
    for device in [*_GPU_DEVICES, f"/dev/nvidia{gpu.minor}"] if gpu else ():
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
    readable = _readable(gpu)
    scratch = ["--size", str(limits.scratch_bytes), "--tmpfs"]
    inner = [
        *(str(bwrap), "--unshare-all", "--unshare-user", "--disable-userns"),
        *("--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "sandbox"),
        *("--proc", "/proc", "--dev", "/dev", *scratch, "/dev/shm", *scratch, "/tmp"),
        *_mounts(readable, gpu),
        *_hide([paths.home(), paths.RECIPES, *private], readable),
        *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp", "--"),
    ]
    if os.geteuid() != 0:
        return inner
    # A bubblewrap from conda finds its libraries beside its own folder.
    needed = {bwrap, bwrap.parent.parent / "lib"}
    extra = [p for p in needed if p.exists() and not {p, *p.parents}.intersection(readable)]
    return [
        # Its own PID namespace, because a dying root process cannot signal one of nobody's.
        *(str(bwrap), "--unshare-pid", "--die-with-parent", "--cap-drop", "ALL"),
        *(word for cap in ("SETUID", "SETGID", "SETPCAP") for word in ("--cap-add", f"CAP_{cap}")),
        # The kernel lets the inner one mount /proc only where a whole one is in sight.
        *("--proc", "/proc", "--bind", "/proc", "/whole-proc", "--dev", "/dev", "--dir", "/tmp"),
        *_mounts(readable + extra, gpu),
        *("--", "setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"),
        *("--inh-caps=-all", "--bounding-set=-all", "--"),
        *inner,
    ]


def environment(gpu: Gpu | None) -> dict[str, str]:
    """Nothing of the host's: only what Python and the compilers need to find their files."""
    variables = {"PATH": f"{Path(sys.executable).parent}:{SYSTEM_PATH}", "HOME": "/tmp"}
    variables["USER"] = "sandbox"  # there is no /etc/passwd to look it up in
    if site.ENABLE_USER_SITE:
        variables["PYTHONUSERBASE"] = site.getuserbase()
    if gpu:
        variables["LD_LIBRARY_PATH"] = "/usr/local/nvidia/lib64"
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
        "be allowed user namespaces: on Ubuntu 24.04 by an AppArmor profile for bwrap, in Docker "
        "by what the worker is granted in the kit's docs/deploy.md."
    )
