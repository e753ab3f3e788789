"""The files, devices and variables that a sandbox is given, whichever back end confines it."""

import site
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kit import paths
from kit.sandbox import libraries

KIT = [paths.PACKAGE, paths.PACKAGE.parent / "benchmark.py"]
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


@dataclass(frozen=True, kw_only=True)
class View:
    """What a sandbox can see. Paths are strings, because the fork server gets this as JSON."""

    readable: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)  # private folders inside readable ones
    devices: list[str] = field(default_factory=list)  # a GPU's. Some may not exist
    variables: dict[str, str] = field(default_factory=dict)


def find(gpu_files: list[str] | None = None, private: Iterable[Path] = ()) -> View:
    """Works out the view for a sandbox, in which the `private` folders are hidden.

    `gpu_files` are the device files of the sandbox's GPU, or None if it has no GPU.
    """
    gpu, private = gpu_files is not None, [paths.home(), paths.RECIPES, *private]
    installed = _installed(gpu)
    search_path = libraries.search_path(installed)
    searched = [*search_path, *(libraries.cached_folders() if gpu else ())]
    files = libraries.missing(installed, [prefix / "lib" for prefix in _prefixes()], searched)
    readable = sorted(installed | {f for f in files if not libraries.within(f.resolve(), private)})
    resolved = {path: path.resolve() for path in readable}
    hidden = [
        path / folder.relative_to(real)
        for folder in private
        for path, real in resolved.items()
        if real in folder.parents
    ]
    for folder in hidden:  # KIT_HOME may be made later, while the sandbox is still there
        folder.mkdir(parents=True, exist_ok=True)
    return View(
        readable=list(map(str, readable)),
        hidden=list(map(str, hidden)),
        devices=[] if gpu_files is None else [*_GPU_DEVICES, *gpu_files],
        variables=_variables(search_path),
    )


def site_folders() -> list[Path]:
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [Path(folder) for folder in [*site.getsitepackages(), *user]]


def python_hops() -> list[Path]:
    """Returns the paths that the `python` link leads through, as in a virtual environment."""
    return list(libraries.hops(Path(sys.executable)))


def outermost(wanted: Iterable[Path]) -> set[Path]:
    """Returns those of the paths that exist and are not inside another of them."""
    present = {path for path in wanted if path.exists()}
    return {path for path in present if not present.intersection(path.parents)}


def _prefixes() -> set[Path]:
    return {Path(sys.base_prefix), Path(sys.prefix)}


def _installed(gpu: bool) -> set[Path]:
    """Returns the system's, Python's and the kit's paths that a sandbox may read.

    It takes only parts of each Python prefix, since a prefix can be a home folder or a checkout.
    """
    python = [
        prefix / part
        for prefix in _prefixes()
        for part in _PREFIX_PARTS + (_CONDA_PARTS if (prefix / "conda-meta").is_dir() else [])
    ]
    # A .pth file can add another environment's packages, as scripts/start does to reuse a torch.
    python += [Path(each).absolute() for each in sys.path if each.endswith(_PACKAGE_FOLDERS)]
    cuda = [Path(name) for name in _GPU_FILES] if gpu else []
    cuda += [path.resolve() for path in cuda]  # /usr/local/cuda is a link to one version
    return outermost([*map(Path, _SYSTEM), *cuda, *python, *python_hops(), *site_folders(), *KIT])


def _variables(search_path: list[Path]) -> dict[str, str]:
    """Returns only the variables that Python, the loader and the compilers need."""
    variables = {"PATH": f"{Path(sys.executable).parent}:{SYSTEM_PATH}"}
    variables["USER"] = "sandbox"  # there is no /etc/passwd to look it up in
    if site.ENABLE_USER_SITE:
        variables["PYTHONUSERBASE"] = site.getuserbase()
    if search_path:
        variables["LD_LIBRARY_PATH"] = ":".join(map(str, search_path))
    return variables
