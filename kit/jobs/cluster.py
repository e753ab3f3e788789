"""Runs jobs on an existing Ray cluster. Ray decides which node runs each one.

A lease is a Ray actor that holds one GPU, a share of one, or one core. It calls the judge's
functions as a local process would, with the same sandbox. The actor and its sandboxes end when the
process that asked for the lease ends. Ray's own retries are not used.

Each call is sent with all the data that it needs. Ray puts any value over 100 KB in its object
store, which can spill to disk, so a call's arguments and result are encrypted. The encryption key
is made for that one call, and is small enough for Ray to send it directly to the actor.
"""

import contextlib
import logging
import os
import platform
import socket
import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from typing import Any, cast
from urllib.parse import urlsplit

from kit.errors import GraderDied, UsageError, needs_extra
from kit.jobs import BEAT_SECONDS, CancelCheck
from kit.judge.gpu import visible_gpus
from kit.judge.hosts import shared
from kit.judge.launch import Host, ensure_bytecode
from kit.judge.progress import Progress, Recorder
from kit.sandbox import selftest

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"  # or Ray would upload the working folder
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # or losing the head would start a local cluster
with needs_extra("ray"):
    import ray
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    from ray import cloudpickle
    from ray.exceptions import RayTaskError

_ray_log = logging.getLogger("ray")  # route Ray's messages through this program's log handlers
_ray_log.handlers, _ray_log.propagate = [], True
_ray_log.setLevel(logging.ERROR)

SILENCE_SECONDS = 60  # an actor that is silent for this long is treated as stuck
PREPARE_SECONDS = 300
CONNECTS = 3  # Ray Client's server side sometimes fails to start
GPU_PARTS = 10_000  # the most parts into which Ray can divide a GPU
MODEL_LABEL = "ray.io/accelerator-type"

_Encrypted = tuple[bytes, bytes]  # a nonce and a pickle


class _StoppedError(BaseException):
    pass


class UnhealthyNodeError(UsageError):
    """Raised when a node cannot grade. That node gets no further leases."""


def _cipher(key: bytes, nonce: bytes) -> Cipher[modes.CTR]:
    return Cipher(algorithms.AES(key), modes.CTR(nonce))


def _encrypt(key: bytes, value: object) -> _Encrypted:
    nonce = os.urandom(16)
    return nonce, _cipher(key, nonce).encryptor().update(cloudpickle.dumps(value))


def _decrypt(key: bytes, encrypted: _Encrypted) -> Any:
    nonce, data = encrypted
    return cloudpickle.loads(_cipher(key, nonce).decryptor().update(data))


class _Judge:
    """Runs jobs inside an actor.

    Calls are numbered, because the actor's two threads may receive them out of order.
    """

    def __init__(self, here: str, gpu: bool, kit_version: str, sharers: int = 1) -> None:
        self.latest, self.stopped = (0, Recorder()), 0
        if (own := version("one-layer-kit")) != kit_version:
            raise UsageError(f"it has the kit at version {own}, not {kit_version}")
        isolation = selftest.require("a node")
        given = visible_gpus() if gpu else [None]
        if len(given) != 1:
            raise UsageError(f"Ray gave this job one GPU, but the driver shows it {len(given)}")
        if given[0] and given[0].is_mig:
            raise UsageError("Ray counts it as a whole GPU, but this job was given a MIG instance")
        ensure_bytecode()
        [has] = [node["Resources"] for node in _nodes() if node["NodeID"] == here]
        places = given * sharers * int(has["GPU" if gpu else "CPU"])
        # Use Ray's figure for memory: it reflects a container's limit, and Ray kills a process that
        # exceeds it.
        host = shared(Host(isolation=isolation), places, int(has["memory"]))[0]
        self.host = replace(host, threads=None if gpu and sharers == 1 else 1)

    def run(self, number: int, key: bytes, call: _Encrypted) -> _Encrypted | None:
        self.latest = number, (recorder := Recorder())
        function, arguments = _decrypt(key, call)

        def on_event(event: Any) -> None:
            if self.stopped >= number:
                raise _StoppedError  # unwinding ends the sandboxes
            recorder.on_event(event)

        with contextlib.suppress(_StoppedError):
            return _encrypt(key, (function(*arguments, self.host, on_event), recorder.progress))
        return None

    def progress(self, number: int, key: bytes) -> _Encrypted:
        current, recorder = self.latest
        return _encrypt(key, recorder.progress if current == number else None)

    def stop(self, number: int) -> None:
        self.stopped = max(self.stopped, number)


@cache
def _actor_class() -> Any:
    """Returns the Ray actor class.

    It is defined inside a function so that it is pickled by value. Even a node without the kit can
    then report its name.
    """

    class Actor:
        def node(self) -> tuple[str, str]:
            return ray.get_runtime_context().get_node_id(), platform.node()

        def prepare(self, *arguments: Any) -> None:
            from kit.jobs.cluster import _Judge

            self.judge = _Judge(*arguments)

        def do(self, method: str, *arguments: object) -> object:
            return getattr(self.judge, method)(*arguments)

    options: dict[str, Any] = {"num_cpus": 1, "max_concurrency": 2, "enable_task_events": False}
    return ray.remote(**options)(Actor)


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except RayTaskError as error:
        raise error.cause from None
    except Exception as error:  # Ray raises many types, depending on the address and the fault
        reason = " ".join(str(error).split())[:300]
        raise GraderDied(f"Ray lost the job ({type(error).__name__}): {reason}") from None


def _poll(future: Any) -> Any:
    """Returns the future's value, or None if it is not ready within BEAT_SECONDS."""
    with _translate_errors():
        return ray.get(future) if ray.wait([future], timeout=BEAT_SECONDS)[0] else None


class RayLease:
    def __init__(self, actor: Any) -> None:
        self.actor, self.calls = actor, 0

    def call[T](
        self, function: Callable[..., T], *arguments: object
    ) -> Generator[Progress | None, None, T]:
        self.calls = number = self.calls + 1
        call = _encrypt(key := os.urandom(32), (function, arguments))
        with _translate_errors():
            running = self.actor.do.remote("run", number, key, call)
        try:
            while not (answer := _poll(running)):
                with _translate_errors():
                    asked = self.actor.do.remote("progress", number, key)
                    progress = ray.get(asked, timeout=SILENCE_SECONDS)
                yield _decrypt(key, progress)
        except GeneratorExit:
            with _translate_errors():
                self.actor.do.remote("stop", number)
                ray.get(running, timeout=SILENCE_SECONDS)
            raise
        value, progress = _decrypt(key, answer)
        yield progress
        return cast(T, value)


def _nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _require_listener(address: str) -> None:
    """Raises OSError if nothing listens at the address, where Ray would wait for minutes."""
    if (url := urlsplit("//" + address.removeprefix("ray://"))).port:
        socket.create_connection((url.hostname, url.port), timeout=5).close()


@dataclass(frozen=True)
class Capacity:
    cores: int
    gpus: Counter[str]  # by model

    def __str__(self) -> str:
        gpus = ", ".join(f"{count} {model or 'GPU'}" for model, count in self.gpus.most_common())
        return f"{gpus or 'no GPU'} and {self.cores} cores"


class Cluster:
    def __init__(self, address: str) -> None:
        self.address, self._connecting = address, threading.Lock()
        self._unhealthy: set[str] = set()  # node ids; a restarted node gets a new one
        self._connect()

    def _connect(self) -> list[dict[str, Any]]:
        """Connects to Ray unless the connection still works, and returns the live nodes."""
        with self._connecting:
            if ray.is_initialized():
                with contextlib.suppress(GraderDied), _translate_errors():
                    return _nodes()
            for tries_left in reversed(range(CONNECTS)):
                try:
                    ray.shutdown()
                    _require_listener(self.address)
                    ray.init(self.address, log_to_driver=False, configure_logging=False)
                    return _nodes()
                except Exception as error:
                    reason = str(error).strip().rpartition("\n")[2]
                    if not (tries_left and isinstance(error, ConnectionAbortedError)):
                        break
        raise UsageError(f"cannot use the Ray cluster at {self.address}: {reason}")

    def close(self) -> None:
        """Disconnects from Ray. A process can have only one connection to Ray at a time."""
        ray.shutdown()

    def capacity(self) -> Capacity:
        """Counts the cores and GPUs of all nodes, except those known to be unhealthy."""
        gpus, nodes = (
            Counter[str](),
            [n for n in self._connect() if n["NodeID"] not in self._unhealthy],
        )
        for node in nodes:
            gpus[node["Labels"].get(MODEL_LABEL, "")] += int(node["Resources"].get("GPU", 0))
        return Capacity(int(sum(node["Resources"].get("CPU", 0) for node in nodes)), +gpus)

    @contextlib.contextmanager
    def lease(
        self, model: str | None, check_cancelled: CancelCheck, sharers: int = 1
    ) -> Iterator[RayLease]:
        """Waits for a GPU of this model, and holds it. "" means any GPU, and None means one core.

        Up to `sharers` leases may share a GPU. Raises UnhealthyNodeError if the node cannot grade.
        """
        present = self.capacity().gpus
        labels = {"ray.io/node-id": f"!in({','.join(self._unhealthy)})"} if self._unhealthy else {}
        if model:
            spellings = {name for name in present if name.lower() == model.lower()}
            labels[MODEL_LABEL] = f"in({','.join(spellings | {model, model.upper()})})"
        with _translate_errors():
            share = 0 if model is None else GPU_PARTS // sharers / GPU_PARTS
            wanted = _actor_class().options(num_gpus=share, label_selector=labels)
            placed = (actor := wanted.remote()).node.remote()
        try:
            while not (place := _poll(placed)):
                check_cancelled()
            self._prepare(actor, *place, gpu=model is not None, sharers=sharers)
            yield RayLease(actor)
        finally:
            with contextlib.suppress(GraderDied), _translate_errors():
                ray.kill(actor)

    def _prepare(self, actor: Any, node: str, name: str, *, gpu: bool, sharers: int) -> None:
        try:
            with _translate_errors():
                ready = actor.prepare.remote(node, gpu, version("one-layer-kit"), sharers)
                if ray.wait([ready], timeout=PREPARE_SECONDS)[0]:
                    ray.get(ready)
                    return
            reason = f"it was not ready after {PREPARE_SECONDS} s"
        except GraderDied:
            raise
        except Exception as error:
            reason = str(error)
        self._unhealthy = self._unhealthy | {node}
        raise UnhealthyNodeError(f"the Ray node {name} cannot grade: {reason}")

    @contextlib.contextmanager
    def healthy_lease(
        self, model: str | None, check_cancelled: CancelCheck, sharers: int = 1
    ) -> Iterator[RayLease]:
        """Takes a lease, skipping unhealthy nodes. Raises only if no other node is left."""
        with contextlib.ExitStack() as held:
            while True:
                try:
                    lease = held.enter_context(self.lease(model, check_cancelled, sharers))
                    break
                except UnhealthyNodeError as unhealthy:
                    left = self.capacity()
                    if not (left.cores if model is None else left.gpus[model]):
                        raise
                    logging.getLogger("kit").warning("%s", unhealthy)
            yield lease
