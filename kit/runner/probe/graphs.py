"""Replaces CUDA graphs with ordinary operations while a model is probed.

A real graph would defeat the probes twice. Reading a value while one is being recorded spoils the
recording, and a replay runs its kernels where no probe sees them. So here a graph is a list of
operations, and replaying it runs each of them again in plain sight.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from kit.runner.probe.taint import tensors_in


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[tuple[Any, tuple[Any, ...], dict[str, Any], list[torch.Tensor]]] = []

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if not (func.is_view or torch.Tag.inplace_view in func.tags):
            made = [] if func._schema.is_mutable else tensors_in([result])
            self.calls.append((func, args, kwargs or {}, made))
        return result


class Graph:
    """The parts of `torch.cuda.CUDAGraph` that a model uses."""

    def __init__(self, *_: object, **__: object) -> None:
        self.reset()

    def reset(self) -> None:
        self._recorder = _Recorder()

    def capture_begin(self, *_: object, **__: object) -> None:
        self._recorder.__enter__()  # type: ignore[no-untyped-call]

    def capture_end(self) -> None:
        self._recorder.__exit__(None, None, None)  # type: ignore[no-untyped-call]

    def replay(self) -> None:
        # A real replay is unknown to autograd, and keeps the dtypes that it was recorded with.
        with torch._C._AutoDispatchBelowADInplaceOrView(), torch._C._DisableAutocast():
            for func, args, kwargs, made in self._recorder.calls:
                for tensor, value in zip(made, tensors_in([func(*args, **kwargs)]), strict=False):
                    tensor.copy_(value)

    def _ignored(self, *_: object) -> None:
        """Does nothing: memory pools and generators need no setup without a real graph."""

    pool = instantiate = register_generator_state = _ignored


@contextmanager
def _recording(cuda_graph: Graph, *_: object, **__: object) -> Iterator[None]:
    cuda_graph.capture_begin()
    try:
        yield
    finally:
        cuda_graph.capture_end()


def replace_cuda_graphs() -> None:
    """Patches `torch.cuda` permanently. Call it before the submission is imported."""
    for module in (torch.cuda, torch.cuda.graphs):
        vars(module).update(
            CUDAGraph=Graph,
            graph=_recording,
            make_graphed_callables=lambda callables, *_, **__: callables,
        )
