"""What the server's benchmarks and tests share: real servers, and a small honest entry."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Self

import httpx2
import psutil
import psycopg
from sqlalchemy import make_url

TINY = b"""import torch

from benchmark import OptimizerBundle, Submission


class Model(torch.nn.Embedding):
    def __init__(self, spec):
        super().__init__(spec.vocab_size, spec.vocab_size)
        self.config = spec

    def forward(self, input_ids, attention_mask):
        return super().forward(input_ids), None


def optimise(model, spec):
    return OptimizerBundle(torch.optim.SGD(model.parameters(), 0.1))


SUBMISSION = Submission(Model, optimise, max_steps=200)
"""


def sandboxes() -> list[psutil.Process]:
    """Those that descend from this process."""
    family = {child.pid for child in psutil.Process().children(recursive=True)}
    running = psutil.process_iter(["name"])
    return [each for each in running if each.pid in family and each.info["name"] == "bwrap"]


class Served:
    """`kit serve` on loopback. It keeps its port when it is started again."""

    def __init__(
        self, home: Path, *options: str, within: Sequence[str] = (), log: IO[str] | None = None
    ) -> None:
        self.environment, self.log = os.environ | {"KIT_HOME": str(home)}, log
        self.command = [*within, sys.executable, "-m", "kit", "serve", *options]
        self.port = "0"

    def start(self) -> None:
        self.process = subprocess.Popen(
            [*self.command, "--port", self.port],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )
        assert self.process.stdout
        self.url = self.process.stdout.readline().split()[-1]
        self.port = self.url.rpartition(":")[2]

    def client(self, key: str | None = None) -> httpx2.Client:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait(30)
        assert self.process.stdout
        with self.process.stdout as rest:  # `communicate` would skip what `readline` buffered
            self.said = rest.read()


class PostgresServer:
    """It listens only on a socket in its own folder. It refuses to be root, so is then `nobody`."""

    def __init__(self, folder: Path, *settings: str) -> None:
        debian = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
        initdb = shutil.which("initdb") or shutil.which("initdb", path=debian)
        assert initdb, "install PostgreSQL"
        self.programs, self.folder, self.names = Path(initdb).resolve().parent, folder, count()
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(folder, self.user)
        self._run("initdb", "--username=kit", "--encoding=UTF8", "--auth=trust", "--no-sync")
        with (folder / "postgresql.conf").open("a") as file:
            own = ["listen_addresses = ''", f"unix_socket_directories = '{folder}'", *settings]
            file.write("\n".join(own) + "\n")

    def _run(self, program: str, *words: str) -> None:
        command = [str(self.programs / program), "-D", str(self.folder), *words]
        subprocess.run(command, user=self.user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def start(self) -> None:
        self._run("pg_ctl", "start", "--log", str(self.folder / "log"))

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "--mode=fast")

    def url(self, name: str) -> str:
        return f"postgresql://kit@/{name}?host={self.folder}"

    def create(self, like: str = "postgresql:///template1") -> str:
        """Returns the URL of a new database: empty, or a copy of the one at that URL."""
        name = f"contest{next(self.names)}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {make_url(like).database}")
        return self.url(name)

    def drop(self, url: str) -> None:
        self._execute(f"DROP DATABASE {make_url(url).database} WITH (FORCE)")

    def _execute(self, statement: str) -> None:
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)


@contextmanager
def postgres(*settings: str) -> Iterator[PostgresServer]:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        (server := PostgresServer(Path(folder), *settings)).start()
        try:
            yield server
        finally:
            server.stop()
