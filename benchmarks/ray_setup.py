"""A real Ray cluster of several nodes on this machine, with token authentication on."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock

LOOPBACK = "127.0.0.2"  # Ray would take 127.0.0.1 to mean this machine's outward address


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


class Node:
    def __init__(self, environment: dict[str, str], *options: str) -> None:
        ray = [str(Path(sys.executable).with_name("ray")), "start", "--block", *options]
        ray += [f"--node-ip-address={LOOPBACK}", "--object-store-memory=100000000"]
        ports = ("min-worker-port", "max-worker-port", "dashboard-agent-listen-port")
        self.process = subprocess.Popen(
            [*ray, *(f"--{name}=0" for name in ports)],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert self.process.stdout
        said = [""]
        while "Ray runtime started" not in said[-1]:
            said.append(self.process.stdout.readline())
            assert said[-1], "".join(said)

    def family(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(self.process.pid)
            return [root, *root.children(recursive=True)]
        return []

    def kill(self) -> None:
        """All at once, as if its power had failed."""
        family = self.family() if self.process.poll() is None else []
        for end in (psutil.Process.suspend, psutil.Process.kill):
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    end(process)
        assert self.process.stdout
        self.process.stdout.close()
        self.process.wait()


class RayCluster:
    """The head runs no jobs. Each worker has a KIT_HOME of its own, inside `folder`."""

    def __init__(self, folder: Path, settings: dict[str, str]) -> None:
        self.folder, self.settings, self.nodes = folder, settings, list[Node]()
        self.port, self.client_port = _free_port(), _free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self.client_address = f"ray://{LOOPBACK}:{self.client_port}"
        self.variables = {  # for whatever connects, too
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
        }

    def _start(self, *options: str, **variables: str) -> Node:
        own = {"KIT_HOME": str(self.folder / f"home{len(self.nodes)}"), "PYTHONUNBUFFERED": "1"}
        inherited = {
            name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ
        }
        self.nodes.append(node := Node(inherited | self.variables | own | variables, *options))
        return node

    def start_head(self) -> None:
        self.head = self._start(
            *("--head", f"--port={self.port}", f"--ray-client-server-port={self.client_port}"),
            *("--num-cpus=0", "--num-gpus=0", "--include-dashboard=false"),
            f"--temp-dir={self.folder}",
            GRPC_ENABLE_FORK_SUPPORT="0",  # with it, Ray Client's end often fails to start
            **self.settings,
        )

    def add(self, *options: str, **variables: str) -> Node:
        return self._start(f"--address={self.address}", "--num-cpus=1", *options, **variables)


@contextmanager
def ray_cluster(**settings: str) -> Iterator[RayCluster]:
    """The settings are variables for its head."""
    with (
        FileLock(f"/tmp/kit-ray-{os.getuid()}.lock"),  # two would take the same ports for clients
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
    ):
        cluster = RayCluster(Path(folder), settings)  # its sockets' paths must be short
        try:
            cluster.start_head()
            yield cluster
        finally:
            for node in reversed(cluster.nodes):
                node.kill()
