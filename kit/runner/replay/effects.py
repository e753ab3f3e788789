"""Finds the side effects of an eager pass that a CUDA graph would miss, and can undo the pass."""

import pickle
import random
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from kit.runner.failure import lines_in
from kit.runner.machine import is_cuda, on_each_wait
from kit.runner.replay.state import file_names, reachable, what_changed
from kit.runner.tensors import as_bytes
from kit.runner.unsaved import Unsaved


def overwrite(tensor: Tensor, values: Tensor) -> None:
    """Copies values into a tensor. Unlike `copy_`, it also accepts an expanded tensor."""
    first = tuple(slice(None if stride else 1) for stride in tensor.stride())
    tensor[first].copy_(values[first])


class Effects:
    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.obstacle: str | None = None  # why the pass cannot be replayed
        # The tensors that the pass changed, by their keys in a Snapshot.
        self.before: dict[str, Tensor] = {}
        self.after: dict[str, Tensor] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        old, draws = reachable(self.model), _host_generators()
        copies = {key: tensor.clone() for key, tensor in old.tensors.items()}
        elsewhere = Unsaved(old)  # closures, class attributes and other libraries' objects
        self.generator_before = torch.cuda.get_rng_state()
        with on_each_wait(self._note_wait):
            yield
        self.generator_after, new = torch.cuda.get_rng_state(), reachable(self.model)
        if self.obstacle:
            return
        if name := what_changed(old, new) or next(iter(elsewhere.changed()), None):
            self.obstacle = f"each pass changes {name}. Keep it in a buffer, updated in place"
            return
        for key, tensor in new.tensors.items():
            if not (tensor.numel() == 0 or torch.equal(as_bytes(tensor), as_bytes(copies[key]))):
                self.before[key], self.after[key] = copies[key], tensor.clone()
        if draws != _host_generators():
            self.obstacle = "the pass draws random numbers on the CPU. Draw them on the GPU"
        elif not all(is_cuda(tensor.device) for tensor in self.after.values()):
            self.obstacle = "each pass changes an array or a generator that is kept on the CPU"

    def current(self) -> dict[str, Tensor]:
        """Returns the model's current tensors for those that the pass changed."""
        tensors = reachable(self.model).tensors if self.after else {}
        return {key: tensors[key] for key in self.after}

    def undo(self) -> None:
        self._write(self.before, self.generator_before)

    def redo(self) -> None:
        self._write(self.after, self.generator_after)

    def _write(self, values: dict[str, Tensor], generator: Tensor) -> None:
        torch.cuda.set_rng_state(generator)
        for key, tensor in self.current().items():
            overwrite(tensor, values[key])

    def _note_wait(self) -> None:
        if not self.obstacle:
            file = file_names().get("__file__", "")
            lines = lines_in(Path(file), traceback.walk_stack(sys._getframe()))
            self.obstacle = (
                f"{f'line {lines[0]}' if lines else 'the pass'} waits for the GPU, as .item(), "
                "a boolean index and a tensor made from a list do"
            )


def _host_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()))
