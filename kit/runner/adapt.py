"""Loads a checkpoint into a model that is built with other constants, or for longer prompts.

A checkpoint also restores plain attributes, so loading it unchanged would undo a constant that
`__init__` had copied. Instead the model is built twice, from the old source and from the new one.
Where the two builds differ, the new value is used if training left the old one unchanged. If
training changed it, there is no right value and the request is refused. A change to a constant that
neither building nor evaluation reads is also refused.
"""

import ast
import json
import random
import sys
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kit.protocol import Adapt, Setup
from kit.runner.generators import is_generator
from kit.runner.restore import Checkpoint
from kit.runner.snapshot import Snapshot, name_of, path_to
from kit.runner.submission import MODULE_NAME
from kit.runner.tensors import as_bytes

_TRAINING = ("build_optimizer", "training_loss", "token_training_loss", "max_steps", "cuda_graph")


class CheckpointMismatchError(Exception):
    """The checkpoint cannot be scored as asked."""


class Adaptation(ast.NodeTransformer):
    unread: set[str] = set()  # noqa: RUF012  on the class, where the watched file can reach it

    def __init__(self, order: Adapt, setup: Setup) -> None:
        Adaptation.unread = set(order.changed)
        self.grown = order.trained.max_seq_len != setup.max_seq_len

    def watching(self, path: Path) -> CodeType:
        """Compiles the file so that reading a changed constant removes it from `unread`."""
        tree = ast.fix_missing_locations(self.visit(ast.parse(path.read_bytes())))
        return compile(tree, path, "exec", dont_inherit=True)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """Skips the training-only arguments of `Submission`.

        They are read on import, but cannot affect evaluation.
        """
        if ast.unparse(node.func).rpartition(".")[2] != "Submission":
            return self.generic_visit(node)
        node.args = [
            arg if place in (1, 2) else self.visit(arg) for place, arg in enumerate(node.args)
        ]
        node.keywords = [k if k.arg in _TRAINING else self.visit(k) for k in node.keywords]
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self.unread or not isinstance(node.ctx, ast.Load):
            return node
        unread = f"__import__('sys').modules[{__name__!r}].Adaptation.unread"
        watched = ast.parse(f"{unread}.discard({node.id!r}) or {node.id}", mode="eval").body
        for part in ast.walk(watched):
            ast.copy_location(part, node)
        return watched

    def require_read(self) -> None:
        if self.unread:
            names = ", ".join(sorted(self.unread))
            raise CheckpointMismatchError(
                f"neither building nor evaluation reads {names}, so it has no effect"
            )

    def load(self, checkpoint: Checkpoint, old: Snapshot, model: nn.Module) -> None:
        """Loads the checkpoint into `model`. `old` is a snapshot of the old source's build."""
        new = checkpoint.walk(model)
        if [name_of(type(o)) for o in old.objects] != [name_of(type(o)) for o in new.objects]:
            raise CheckpointMismatchError(
                "the model would have different parts from the one that was trained"
            )
        names = {id(t): name for name, t in (*model.named_parameters(), *model.named_buffers())}
        for key, tensor in new.tensors.items():
            if _same(was := old.tensors[key], tensor):
                continue
            owner = new.objects[int(key.partition(".")[0])]
            name = names.get(id(owner), "a tensor")
            resized = was.shape != tensor.shape
            if key not in checkpoint.tensors or not _same(was, checkpoint.tensors[key]):
                if is_generator(owner):  # with no seed, every build differs
                    continue
                shapes = f"be {list(tensor.shape)}, not {list(was.shape)}"
                change = shapes if resized else "start from other values"
                raise CheckpointMismatchError(f"{name} was trained, and would {change}")
            if self.grown and resized and not _extends(tensor, was):
                raise CheckpointMismatchError(
                    f"{name} would lose the values that the model was trained with"
                )
            checkpoint.tensors[key] = tensor.to("cpu", copy=True)
        count, trained = json.loads(checkpoint.outline)
        builds = (json.loads(snapshot.outline)[1] for snapshot in (old, new))
        checkpoint.outline = json.dumps([count, _merge("model", *builds, trained)])
        checkpoint.load_into(model)

    def reseed(self, loaded: Snapshot, seed: int) -> None:
        """Reseeds the model's and the file's own generators, which the global seed misses."""
        seeds = random.Random(seed)
        for value in (*loaded.objects, *vars(sys.modules[MODULE_NAME]).values()):
            match value:
                case torch.Generator():
                    value.manual_seed(seeds.getrandbits(32))
                case random.Random() | np.random.RandomState():
                    value.seed(seeds.getrandbits(32))
                case np.random.Generator():
                    bits = value.bit_generator
                    bits.state = type(bits)(seeds.getrandbits(32)).state


def _same(a: Tensor, b: Tensor) -> bool:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    return not a.numel() or torch.equal(as_bytes(a).cpu(), as_bytes(b).cpu())


def _extends(new: Tensor, old: Tensor) -> bool:
    """Returns whether `new` begins with `old`, up to rounding, like a longer position table."""
    start = new[tuple(map(slice, old.shape))] if new.ndim == old.ndim else new
    return start.shape == old.shape and torch.allclose(start.double(), old.double(), atol=1e-5)


def _merge(path: str, *nodes: Any) -> Any:
    """Merges one outline node from the old build, the new build and the checkpoint."""
    old, new, trained = nodes
    if json.dumps(old) == json.dumps(new):  # as text, 1 is not 1.0 and a NaN is itself
        return trained
    if json.dumps(old) == json.dumps(trained):
        return new
    if all(isinstance(node, list) and node[:3] == old[:3] for node in nodes):
        contents = [node[3] for node in nodes]
        match old[0]:
            case "object":
                return [*old[:3], _merge_pairs(path, *contents)]
            case "dict":
                return [*old[:3], [trained[3][0], _merge_pairs(path, *(c[1] for c in contents))]]
            case "items" | "tuple" if len(set(map(len, contents))) == 1:
                return [*old[:3], [_merge(path, *items) for items in zip(*contents, strict=True)]]
    raise CheckpointMismatchError(f"{path} would be built differently, and training changed it")


def _merge_pairs(path: str, *lists: list[Any]) -> list[Any]:
    tables = [{json.dumps(key): node for key, node in pairs} for pairs in lists]
    merged, absent = [], ["absent", None, "", None]
    for text in tables[2] | tables[1]:
        key = json.loads(text)
        node = _merge(path_to(key, path), *(table.get(text, absent) for table in tables))
        if node is not absent:
            merged.append([key, node])
    return merged
