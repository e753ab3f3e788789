"""Finds the NVIDIA GPUs that a sandbox can be given, through NVML and without torch.

A machine with no GPU trains on its CPU. A machine whose GPU cannot be used is an error, because
its user expects a GPU's speed and score. A GPU in MIG mode counts as one GPU for each instance.
"""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pynvml

from kit.errors import UsageError

PCI_DEVICES = Path("/sys/bus/pci/devices")
MIG_MINORS = Path("/proc/driver/nvidia-caps/mig-minors")
_NO_DRIVER = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: (
        "the driver's library libnvidia-ml.so.1 was not found. Install NVIDIA's driver, add its "
        "folder to LD_LIBRARY_PATH, or start this container with the GPU (docker run --gpus all)"
    ),
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "NVIDIA's driver is not loaded. Install it, or reboot",
}
_CAUSES = _NO_DRIVER | {
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: (
        "the loaded driver and its libraries have different versions. After an upgrade, reboot"
    ),
    pynvml.NVML_ERROR_NO_PERMISSION: "this user has no permission to open /dev/nvidia*",
}


class UnusableGpuError(UsageError):
    """This machine has a GPU, and the kit cannot train on it."""

    def __init__(self, cause: str, name: str = "GPU") -> None:
        super().__init__(cause, name)  # as given, so that it can be pickled

    def __str__(self) -> str:
        cause, name = self.args
        return f"cannot use the {name}: {cause.rstrip('.')}. To train on the CPU, pass --device cpu"


@dataclass(frozen=True)
class Gpu:
    name: str
    uuid: str
    minor: int | None  # of /dev/nvidiaN; Windows and WSL have none
    mig_minors: tuple[int, ...] = ()  # of the /dev/nvidia-caps files that open a MIG instance

    @property
    def is_mig(self) -> bool:
        return self.uuid.startswith("MIG-")

    def is_a(self, model: str) -> bool:
        """Returns whether the GPU is of this model.

        Whole words are compared, so an A100 is not an A10. A MIG instance matches no model, since
        it is only part of a GPU.
        """
        words = f"-{self.name.lower().replace(' ', '-')}-"
        return not self.is_mig and f"-{model.lower()}-" in words

    def device_files(self) -> list[str]:
        """Returns the device files that give access to this GPU and no other."""
        mig = [f"/dev/nvidia-caps/nvidia-cap{minor}" for minor in self.mig_minors]
        return [] if self.minor is None else [f"/dev/nvidia{self.minor}", *mig]


@dataclass(frozen=True)
class _Card:
    """One physical GPU, with the usable GPUs that it provides or the reason that it has none."""

    gpus: list[Gpu]
    uuid: str = ""
    fault: str = ""


def visible_gpus() -> list[Gpu]:
    """Lists the GPUs in the order of CUDA_VISIBLE_DEVICES, whose numbers are nvidia-smi's.

    The list is empty if the machine has no GPU, or if that variable is empty or -1.
    Raises UnusableGpuError if it would be empty for any other reason.
    """
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return installed_gpus()
    words = [word.strip() for word in chosen.split(",")]
    if words[0] in ("", "-1") or not (cards := _cards()):
        return []
    gpus = []
    for word in words:
        try:
            gpus.append(_named(word, cards))
        except UnusableGpuError:
            if not gpus:
                raise
            break  # CUDA also ignores everything from the first wrong name on
    return list(dict.fromkeys(gpus))


def installed_gpus() -> list[Gpu]:
    """Lists the GPUs whatever CUDA_VISIBLE_DEVICES says. Raises UnusableGpuError if all fail."""
    cards = _cards()
    gpus = [gpu for card in cards for gpu in card.gpus]
    if cards and not gpus:
        raise UnusableGpuError(cards[0].fault)
    return gpus


def _named(word: str, cards: list[_Card]) -> Gpu:
    """Returns the GPU that an entry of CUDA_VISIBLE_DEVICES names.

    An entry is an index or the start of a UUID. A card in MIG mode stands for its first instance.
    """
    gpus = [gpu for card in cards for gpu in card.gpus]
    if word.startswith("MIG-"):
        found = [_Card([gpu]) for gpu in gpus if gpu.uuid.startswith(word)]
    elif word.startswith("GPU-"):
        found = [card for card in cards if card.uuid.startswith(word)]
    else:
        found = [card for index, card in enumerate(cards) if word == str(index)]
    if len(found) != 1:
        names = [f"{i} ({gpu.uuid})" for i, card in enumerate(cards) for gpu in card.gpus]
        raise UnusableGpuError(
            f"{word!r} in CUDA_VISIBLE_DEVICES names {'more than one' if found else 'no'} GPU. "
            f"The usable ones are: {', '.join(names) or 'none'}"
        )
    if not found[0].gpus:
        raise UnusableGpuError(found[0].fault)
    return found[0].gpus[0]


def _cards() -> list[_Card]:
    try:
        with _nvml():
            cards = [_card(index) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError as error:
        if error.value in _NO_DRIVER and not _on_the_bus():
            return []
        raise UnusableGpuError(_cause(error)) from None
    if not cards and _on_the_bus():
        raise UnusableGpuError("NVIDIA's driver lists no GPU. `nvidia-smi` must list it")
    # CUDA makes this device on first use, with a setuid helper that a sandbox cannot run.
    if not Path("/dev/nvidia-uvm").exists() and (helper := shutil.which("nvidia-modprobe")):
        subprocess.run([helper, "-u", "-c=0"], capture_output=True)
    return cards


@contextlib.contextmanager
def _nvml() -> Iterator[None]:
    pynvml.nvmlInit()
    try:
        yield
    finally:
        pynvml.nvmlShutdown()


def _cause(error: pynvml.NVMLError) -> str:
    return _CAUSES.get(error.value, f"NVIDIA's driver reports: {error}")


def _on_the_bus() -> bool:
    """Returns whether Linux sees a display controller made by NVIDIA. This needs no driver."""
    for device in PCI_DEVICES.glob("*"):
        with contextlib.suppress(OSError):
            vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
            if vendor == "0x10de" and kind.startswith("0x03"):
                return True
    return False


def _card(index: int) -> _Card:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        minor, mig = None, False
        with contextlib.suppress(pynvml.NVMLError):
            minor = pynvml.nvmlDeviceGetMinorNumber(handle)
        with contextlib.suppress(pynvml.NVMLError):  # most models have no such mode
            mig = pynvml.nvmlDeviceGetMigMode(handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE
        whole = _gpu(handle, minor)
        gpus = list(_instances(handle, minor)) if mig else [whole]
    except pynvml.NVMLError as error:  # a container can count GPUs that it may not open
        return _Card([], fault=_cause(error))
    fault = f"the {whole.name} is in MIG mode, and has no instance that this user may open"
    return _Card(gpus, whole.uuid, "" if gpus else fault)


def _gpu(handle: Any, minor: int | None, mig_minors: tuple[int, ...] = ()) -> Gpu:
    name, uuid = pynvml.nvmlDeviceGetName(handle), pynvml.nvmlDeviceGetUUID(handle)
    return Gpu(name, uuid, minor, mig_minors)


def _instances(card: Any, minor: int | None) -> Iterator[Gpu]:
    """Yields a card's MIG instances, each with the two extra device files that it needs."""
    minors: dict[str, int] = {}
    with contextlib.suppress(OSError):  # lines such as "gpu0/gi1/ci0/access 13"
        minors = {name: int(n) for name, n in map(str.split, MIG_MINORS.read_text().splitlines())}
    for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        with contextlib.suppress(pynvml.NVMLError):  # no instance has this index
            handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, index)
            outer = f"gpu{minor}/gi{pynvml.nvmlDeviceGetGpuInstanceId(handle)}"
            inner = f"{outer}/ci{pynvml.nvmlDeviceGetComputeInstanceId(handle)}"
            names = f"{outer}/access", f"{inner}/access"
            yield _gpu(handle, minor, tuple(minors[name] for name in names if name in minors))
