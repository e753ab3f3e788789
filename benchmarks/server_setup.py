"""What the server's benchmarks and tests share: a real `kit serve`, and a small honest entry."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import httpx2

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


class Served:
    """`kit serve` on loopback. It keeps its port when it is started again."""

    def __init__(self, home: Path, *options: str, within: Sequence[str] = ()) -> None:
        self.environment = os.environ | {"KIT_HOME": str(home)}
        self.command = [*within, sys.executable, "-m", "kit", "serve", *options]
        self.port = "0"

    def start(self) -> None:
        self.process = subprocess.Popen(
            [*self.command, "--port", self.port],
            env=self.environment,
            stdout=subprocess.PIPE,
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
