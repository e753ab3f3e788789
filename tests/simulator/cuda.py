"""Points the parts of `torch.cuda` that the kit uses at the simulated device."""

from contextlib import contextmanager
from types import SimpleNamespace

import torch

from simulator.device import DEVICE, STATE, compute, tensors_in, wait


class Graph:
    """Records kernels with the memory that they use. Recording itself changes no tensor."""

    def capture_begin(self, *_, **__):
        self.kernels, self.overwritten, self.spoiled = [], [], False
        self.generator, STATE.capture = STATE.generator.get_state(), self

    def add(self, operation, args, kwargs, written):
        undeclared = tensors_in(args[3:5]) if "native_batch_norm." in str(operation) else []
        self.overwritten += [(t, t.clone()) for t in written + undeclared if t.numel()]
        result = compute(operation, args, kwargs)  # for its shape
        made = [] if written else tensors_in(result)
        self.overwritten += [(tensor, torch.zeros_like(tensor)) for tensor in made]
        self.kernels.append((operation, args, kwargs, made))
        return result

    def capture_end(self):
        STATE.capture = None
        STATE.generator.set_state(self.generator)
        with torch._C._DisableTorchDispatch():
            for tensor, before in reversed(self.overwritten):
                tensor.copy_(before)
        if self.spoiled:
            raise RuntimeError(
                "CUDA error: operation failed due to a previous error during capture"
            )

    def replay(self):
        with torch._C._DisableTorchDispatch():
            for operation, args, kwargs, made in self.kernels:
                for tensor, value in zip(
                    made, tensors_in(compute(operation, args, kwargs)), strict=False
                ):
                    tensor.copy_(value)


@contextmanager
def graph(recording, **_):
    wait("synchronize")
    recording.capture_begin()
    try:
        yield
    finally:
        recording.capture_end()


def install():
    stream = SimpleNamespace(device=DEVICE)
    vars(torch.cuda).update(
        CUDAGraph=Graph,
        graph=graph,
        Stream=lambda: stream,
        current_stream=lambda: stream,
        is_current_stream_capturing=lambda: bool(STATE.capture),
        set_stream=lambda _: None,
        synchronize=lambda: wait("synchronize"),
        get_device_name=lambda: "Simulated GPU",
        get_rng_state=STATE.generator.get_state,
        set_rng_state=STATE.generator.set_state,
        set_sync_debug_mode=lambda mode: setattr(STATE, "debug_mode", mode),
    )
