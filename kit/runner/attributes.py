"""Reads and writes an object's state as named attributes, wherever torch really keeps it.

Three kinds of module need more than `vars`. A scripted module keeps its attributes in C++. Forward
hooks are keyed by numbers that differ between processes, so they are given as a tuple. And a
parametrized module has a class made for it alone, with a property for each parametrized tensor.
"""

from types import MemberDescriptorType
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.utils import parametrize
from torch.utils.hooks import RemovableHandle

MODULE_TABLES = ("_parameters", "_buffers", "_modules", "_non_persistent_buffers_set")
# The hooks that run in evaluation, each with the tables of its options.
HOOK_TABLES = {
    "_forward_pre_hooks": ("_forward_pre_hooks_with_kwargs",),
    "_forward_hooks": ("_forward_hooks_with_kwargs", "_forward_hooks_always_called"),
}

_BOOKKEEPING = frozenset(vars(nn.Module())).difference(MODULE_TABLES)
_SCRIPT_BOOKKEEPING = _BOOKKEEPING.union(MODULE_TABLES, ("_c", "_concrete_type", "_initializing"))


class Hook(NamedTuple):
    function: Any
    options: tuple[str, ...]  # the tables that list it


class ScriptList(tuple[Any, ...]):
    """A scripted module's list. Each read makes a copy, so it is a value with no identity."""


class ScriptDict(tuple[Any, ...]):
    """A scripted module's dict, as pairs."""


def attributes(value: Any) -> dict[str, Any]:
    """Returns an object's attributes by name, including a module's forward hooks."""
    if isinstance(value, torch.jit.ScriptModule):
        return _scripted_attributes(_unwrapped(value))
    found = plain_attributes(value)
    if isinstance(value, nn.Module):
        found |= {table: hooks for table in HOOK_TABLES if (hooks := _hooks(value, table))}
    return found


def plain_attributes(value: Any) -> dict[str, Any]:
    """Returns the attributes in the object's `__dict__` and slots, without torch's bookkeeping."""
    state: Any = object.__getstate__(value)
    ordinary, slots = state if isinstance(state, tuple) else (state, {})
    skipped = _BOOKKEEPING if isinstance(value, nn.Module) else ()
    return {
        key: item
        for key, item in ((ordinary or {}) | slots).items()
        if key not in skipped and not isinstance(item, RemovableHandle)
    }


def assign(owner: Any, key: str, value: Any) -> None:
    """Sets an attribute without calling `__setattr__`.

    That method may be frozen, or repeat side effects that already happened in training.
    """
    if isinstance(owner, torch.jit.ScriptModule):
        owner = _unwrapped(owner)
        if owner._c.hasattr(key):
            setattr(owner, key, _thawed(value))
        else:
            vars(owner)[key] = value
    elif isinstance(owner, nn.Module) and key in HOOK_TABLES:
        _set_hooks(owner, key, value)
    elif isinstance(slot := getattr(type(owner), key, None), MemberDescriptorType):
        slot.__set__(owner, value)
    else:
        vars(owner)[key] = value


def delete(owner: Any, key: str) -> None:
    if isinstance(owner, nn.Module) and key in HOOK_TABLES:
        _set_hooks(owner, key, ())
    else:
        object.__delattr__(_unwrapped(owner), key)


def class_of(value: object) -> type:
    """Returns the value's class, or a parametrized module's original class."""
    marker = vars(type(value)).get("__getstate__")
    made = getattr(marker, "__module__", None) == parametrize.__name__
    return type(value).__bases__[0] if made else type(value)


def set_class(module: Any, cls: type) -> None:
    """Gives a module this class, with a property for each parametrization that it now holds."""
    names = list(module._modules.get("parametrizations") or ())
    if names or type(module) is not cls:
        object.__setattr__(module, "__class__", cls)
    if names:
        parametrize._inject_new_class(module)
    for name in names:
        parametrize._inject_property(module, name)


def _hooks(module: nn.Module, table: str) -> tuple[Hook, ...]:
    """Returns the module's hooks in one table, except an optimizer's, which evaluation lacks."""
    return tuple(
        Hook(function, tuple(name for name in HOOK_TABLES[table] if key in getattr(module, name)))
        for key, function in vars(module).get(table, {}).items()
        if "param_groups" not in getattr(getattr(function, "__self__", None), "__dict__", ())
    )


def _set_hooks(module: nn.Module, table: str, hooks: tuple[Hook, ...]) -> None:
    """Replaces the module's hooks in one table.

    A hook that building registered keeps its key, so that its handle can still remove it.
    """
    functions = getattr(module, table)
    built = dict(functions)
    for name in (table, *HOOK_TABLES[table]):
        getattr(module, name).clear()
    for function, options in hooks:
        if function is not None:  # else the checkpoint could not carry it
            key = next((key for key, old in built.items() if old == function), None)
            key = RemovableHandle(functions).id if key is None else key
            built.pop(key, None)
            functions[key] = function
            for name in options:
                getattr(module, name)[key] = True


def _unwrapped(value: Any) -> Any:
    """Returns the inner module that holds a traced or scripted module's attributes, if any."""
    scripted = isinstance(value, torch.jit.ScriptModule)
    return vars(value).get("_actual_script_module", value) if scripted else value


def _scripted_attributes(module: Any) -> dict[str, Any]:
    script_type: Any = torch._C.ConcreteModuleType.from_jit_type(module._c._type())
    names = sorted(script_type.get_attributes().keys() - _BOOKKEEPING)
    in_python = {
        key: item
        for key, item in vars(module).items()
        if key not in _SCRIPT_BOOKKEEPING and not callable(item)
    }
    in_script = {name: _frozen(module._c.getattr(name)) for name in names}
    return in_python | in_script | dict(module.named_children())


def _frozen(value: Any) -> Any:
    if type(value) is dict:
        return ScriptDict(map(_frozen, value.items()))
    if type(value) in (list, tuple):
        return (ScriptList if type(value) is list else tuple)(map(_frozen, value))
    return value


def _thawed(value: Any) -> Any:
    kind = {ScriptDict: dict, ScriptList: list, tuple: tuple}.get(type(value))
    return kind(map(_thawed, value)) if kind else value
