"""Finds the shared libraries that a sandbox needs from outside the folders that it can read.

A folder on the loader's search path can be anything, even a home folder. So the sandbox never
gets such a folder, only NVIDIA's libraries in it, one file at a time.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

LDCONFIG = "/sbin/ldconfig"
_ANY = re.compile(r".+\.so(\.\d+)*")
_NVIDIA = re.compile(
    r"lib(cu(da|blas|dnn|dss|fft|file|pti|rand|solver|sparse)|nccl|nv).*\.so(\.\d+)*"
)


def within(path: Path, folders: Collection[Path]) -> bool:
    return any(each in folders for each in (path, *path.parents))


def hops(path: Path) -> Iterator[Path]:
    """Yields each path that a symbolic link leads through. The link must not be part of a loop."""
    while path.is_symlink():
        yield (path := Path(os.path.normpath(path.parent / path.readlink())))


def search_path(readable: Collection[Path]) -> list[Path]:
    """Returns the sandbox's LD_LIBRARY_PATH: the judge's entries that the sandbox can load from."""
    names = {path.resolve(): path for path in readable}
    folders = []
    for entry in re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", "")):
        if not entry.startswith("/"):  # an empty entry is relative too: the working folder
            continue
        real = Path(os.path.realpath(entry))
        if top := next((each for each in (real, *real.parents) if each in names), None):
            folders.append(names[top] / real.relative_to(top))
        elif _libraries(real, _NVIDIA):
            folders.append(real)
    return list(dict.fromkeys(folders))


def cached_folders() -> set[Path]:
    """Returns the folders in which the loader's cache lists one of NVIDIA's libraries."""
    if not shutil.which(LDCONFIG):
        return set()
    listing = os.fsdecode(subprocess.run([LDCONFIG, "-p"], capture_output=True).stdout)
    files = (line.partition(" => ")[2].rpartition("/") for line in listing.splitlines())
    return {Path(folder) for folder, _, name in files if _NVIDIA.fullmatch(name)}


def missing(readable: Collection[Path], own: Iterable[Path], searched: Iterable[Path]) -> set[Path]:
    """Returns the library files that must be mounted in addition to the readable paths.

    They cover every library in Python's `own` folders, and NVIDIA's in the `searched` ones.
    """
    wanted = [path for folder in own for path in _libraries(folder, _ANY)]
    wanted += [path for folder in searched for path in _libraries(folder, _NVIDIA)]
    found = set()
    for path in wanted:
        # A link in a readable folder can lead out of it. Mounting where it lands completes it.
        outside = next((each for each in (path, *hops(path)) if not within(each, readable)), None)
        if outside and outside.is_file() and _ANY.fullmatch(outside.resolve().name):
            found.add(outside)
    return found


def _libraries(folder: Path, name: re.Pattern[str]) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if name.fullmatch(path.name) and path.is_file()]
    except OSError:
        return []
