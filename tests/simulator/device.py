"""A torch device whose memory is the host's, and whose kernels are the CPU's.

Its tensors are plain `torch.Tensor`s with real storages, so views, autograd and dispatch modes
behave as they do on a GPU. Like CUDA, it:

- refuses a CPU tensor among its own, unless that is a scalar or an index;
- makes the host wait for some operations, which `STATE.waits` counts;
- reports a bad index only at the next wait, and fails every operation from then on;
- runs nothing while a graph is being recorded, and refuses to wait then.
"""

import warnings
import weakref
from collections import Counter
from functools import partial
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.utils import backend_registration

NAME = "sim"
aten, C = torch.ops.aten, torch._C
torch.utils.rename_privateuse1_backend(NAME)
DEVICE = torch.device(NAME, 0)
STATE = SimpleNamespace(
    waits=Counter(),
    debug_mode="default",
    float64=True,
    error=None,  # raised by every operation
    pending=None,  # becomes the error at the next wait
    capture=None,
    generator=torch.Generator().manual_seed(0),
)

# Their results, or their shapes, have to be read back.
_WAITING = {
    *("_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "repeat_interleave"),
    *("_unique", "_unique2", "unique_dim", "unique_consecutive", "unique_dim_consecutive"),
}
_INDEXING = {"index", "_index_put_impl_"}
_CPU = C.DispatchKeySet(C.DispatchKey.CPU)
_LIBRARY = torch.library.Library("aten", "IMPL")
_storages = weakref.WeakValueDictionary()  # each host storage's twin on the device


class _Module(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def manual_seed_all(self, seed):
        STATE.generator.manual_seed(seed)


def install():
    torch._register_device_module(NAME, _Module())
    C._acc.register_python_privateuseone_hook(backend_registration._DummyPrivateUse1Hook())
    C._acc.register_python_privateuseone_device_guard(backend_registration._DummyDeviceGuard())
    torch.autograd.set_multithreading_enabled(False)
    for name in C._dispatch_get_registrations_for_dispatch_key("CPU"):
        namespace, _, name = name.partition("::")
        base, _, overload = name.partition(".")
        if namespace == "aten" and base not in ("set_", "_fused_sdp_choice"):
            operation = getattr(getattr(aten, base), overload or "default")
            _LIBRARY.impl(name, partial(_kernel, operation), "PrivateUse1")
    for name in ("convolution", "convolution_backward"):
        _LIBRARY.impl(name, partial(_kernel, getattr(aten, name).default), "PrivateUse1")
    _LIBRARY.impl("_copy_from", _copy, "PrivateUse1")
    Tensor.pin_memory = lambda self: self


def wait(name):
    STATE.waits[name] += 1
    STATE.error = STATE.error or STATE.pending
    if STATE.error:
        raise RuntimeError(STATE.error)
    if STATE.debug_mode != "default" and name != "synchronize":  # which torch does not report
        if STATE.debug_mode == "error":
            raise RuntimeError("called a synchronizing CUDA operation")
        warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
    if STATE.capture:
        STATE.capture.spoiled = True
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")


def _is_here(value):
    return isinstance(value, Tensor) and value.device.type == NAME


def _point(tensor, storage, like):
    layout = like.storage_offset(), like.shape, like.stride()
    aten.set_.source_Storage_storage_offset.redispatch(_CPU, tensor, storage, *layout)
    return tensor


def _on_host(value):
    if isinstance(value, list | tuple):
        return list(map(_on_host, value))
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not _is_here(value):
        return value
    empty = torch.empty(0, dtype=value.dtype, device="cpu")
    host = _point(empty, value.untyped_storage().host, value)
    C._set_conj(host, value.is_conj())
    C._set_neg(host, value.is_neg())
    return host


def _on_device(host, tensor=None):
    if host.dtype in (torch.float64, torch.complex128) and not STATE.float64:
        raise TypeError("this device does not support float64")
    memory = host.untyped_storage()
    key = memory._cdata, memory.data_ptr()
    if (storage := _storages.get(key)) is None:
        storage = C._construct_storage_from_data_pointer(key[1], DEVICE, memory.nbytes())
        storage.host, _storages[key] = memory, storage
    if tensor is None:
        tensor = C._acc.create_empty_tensor((0,), host.dtype)
        C._set_conj(tensor, host.is_conj())
        C._set_neg(tensor, host.is_neg())
    return _point(tensor, storage, host)


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


@torch.compiler.disable
def _copy(source, target, non_blocking=False):
    if _is_here(source) != _is_here(target) and not non_blocking:
        wait("copy")
    with C._DisableTorchDispatch():
        host = _on_host(target)
        _launch(aten.copy_.default, [host, _on_host(source)], {}, [host])
    return target


@torch.compiler.disable  # a real kernel is no Python for torch.compile to trace
def _kernel(operation, *args, **kwargs):
    name, schema = operation._schema.name[6:], operation._schema
    if any(
        isinstance(given, int | float | complex) and str(argument.type) == "Tensor"
        for given, argument in zip(args, schema.arguments, strict=False)
    ) and not C._should_allow_numbers_as_tensors(name):
        operation = getattr(operation.overloadpacket, C._jit_resolve_packet(schema.name, *args))
    tensors = tensors_in([args, list(kwargs.values())])
    indices = tensors_in(args[1]) if name in _INDEXING else []
    strays = [t for t in tensors if t.ndim and not _is_here(t)]
    if any(all(t is not index for index in indices) for t in strays) or (
        indices and not _is_here(args[0])
    ):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")
    masked = any(index.dtype == torch.bool for index in indices)
    filling = name == "_index_put_impl_" and not _is_here(args[2])  # as masked_fill does
    sized = kwargs.get("output_size") is not None
    if (name in _WAITING and not sized) or strays or (masked and not filling):
        wait(name)

    with C._DisableTorchDispatch(), C._AutoDispatchBelowAutograd():
        hosts, options = _on_host(args), {key: _on_host(value) for key, value in kwargs.items()}
        written = [
            pair
            for place, argument in enumerate(schema.arguments if schema.is_mutable else ())
            if argument.alias_info and argument.alias_info.is_write
            for given, host in [
                (args[place], hosts[place])
                if place < len(args)
                else (kwargs[argument.name], options[argument.name])
            ]
            for pair in zip(tensors_in(given), tensors_in(host), strict=True)
        ]
        if operation.is_view or name in ("empty", "empty_strided", "resize_"):
            result = operation(*hosts, **options)
        else:
            result = _launch(operation, hosts, options, [host for _, host in written])
        same = {id(host): _on_device(host, given) for given, host in written if _is_here(given)}

        def back(value):
            if isinstance(value, list | tuple):
                return type(value)(map(back, value))
            if not isinstance(value, Tensor):
                return value
            return same[id(value)] if id(value) in same else _on_device(value)

        return back(result)


def _launch(operation, args, kwargs, written):
    if STATE.error:
        raise RuntimeError(STATE.error)
    if STATE.capture:
        return STATE.capture.add(operation, args, kwargs, written)
    return compute(operation, args, kwargs)


def compute(operation, args, kwargs):
    """Runs a kernel on host tensors, drawing from the device's generator."""
    if torch.Tag.nondeterministic_seeded in operation.tags:
        with torch.random.fork_rng([]):
            torch.set_rng_state(STATE.generator.get_state())
            result = operation(*args, **kwargs)
            STATE.generator.set_state(torch.get_rng_state())
            return result
    try:
        return operation(*args, **kwargs)
    except (IndexError, RuntimeError) as error:
        if not any(words in str(error) for words in ("index out of range", "out of bounds")):
            raise
    STATE.pending = "CUDA error: device-side assert triggered"
    return operation(*map(_zero_indices, args), **kwargs)


def _zero_indices(value):
    if isinstance(value, list):
        return list(map(_zero_indices, value))
    return value * 0 if isinstance(value, Tensor) and value.dtype == torch.int64 else value
