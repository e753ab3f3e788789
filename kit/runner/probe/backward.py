"""Distinguishes an `autograd.grad` call that shapes the kit's gradient from one that trains.

A call is legal if it runs inside the kit's backward pass and passes a given gradient on. Until that
pass ends, no parameter may change, and nothing computed from the call's result may be
differentiated in turn: that would be a second step of gradient descent.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from kit.runner.probe.taint import is_plain, tensors_in
from kit.runner.tensors import as_bytes, is_storable

_MARK = "from_grad_in"  # on a storage: the pass in which `autograd.grad` gave its contents


class BackwardPass(TorchDispatchMode):
    """One of the kit's backward passes. Enter it around that pass."""

    supports_higher_order_operators = True

    def __init__(self, roots: list[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.roots = roots  # what the kit, or torch for it, differentiates
        self.line: int | None = None  # of the file's first call
        self._token = object()
        self._parameters: dict[Tensor, Tensor] = {}  # their bytes when first seen

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # as in `Watch`

    def objection(
        self, outputs: Any, inputs: Any, grad_outputs: Any = None, *_: Any, **__: Any
    ) -> str | None:
        """Takes the arguments of `autograd.grad`, and says why that call is training, if it is."""
        if not tensors_in([grad_outputs]):
            return "it differentiates a loss of its own"
        if any(map(self._is_marked, tensors_in([outputs]))):
            return "it differentiates a value that it computed from a gradient of its own"
        with torch._C._DisableTorchDispatch():
            for parameter in _parameters_behind([*self.roots, *tensors_in([outputs, inputs])]):
                if parameter not in self._parameters:
                    self._parameters[parameter] = as_bytes(parameter).clone()
        self.roots.clear()
        return None

    def follow(self, gradients: Any) -> None:
        """Marks tensors as computed from the submission's own gradient."""
        for tensor in filter(is_plain, tensors_in([gradients])):
            setattr(tensor.untyped_storage(), _MARK, self._token)

    def changed_a_parameter(self) -> bool:
        with torch._C._DisableTorchDispatch():
            return not all(torch.equal(as_bytes(p), was) for p, was in self._parameters.items())

    def __torch_dispatch__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.__name__.partition(".")[0]
        if self.line and not (name.endswith("_like") or name.startswith("new_")):
            inputs = tensors_in([*args, *(kwargs or {}).values()])
            if any(map(self._is_marked, inputs)):
                self.follow(args[0] if name.endswith("_") and result is None else result)
        return result

    def _is_marked(self, tensor: Tensor) -> bool:
        return is_plain(tensor) and getattr(tensor.untyped_storage(), _MARK, None) is self._token


def _parameters_behind(tensors: list[Tensor]) -> list[Tensor]:
    nodes: list[Any] = [tensor.grad_fn for tensor in tensors]
    seen, leaves = {None}, list(tensors)
    for node in nodes:
        if node not in seen:
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
            leaves += tensors_in([getattr(node, "variable", None)])
    return [leaf for leaf in leaves if isinstance(leaf, nn.Parameter) and is_storable(leaf)]
