"""Reads and sets the state of Python's and NumPy's random generators, as bytes."""

import json
import random
from typing import Any

import numpy as np
import torch
from torch import Tensor

_NUMPY = (np.random.Generator, np.random.RandomState, np.random.BitGenerator)


def is_generator(value: object) -> bool:
    """Returns whether the value is a random generator with state, which `SystemRandom` lacks."""
    kinds = (random.Random, *_NUMPY)
    return isinstance(value, kinds) and not isinstance(value, random.SystemRandom)


def state_of(generator: Any) -> Tensor:
    """Returns a generator's state as JSON in a tensor, so that it counts towards the cap."""
    match generator:
        case random.Random():
            state: Any = random.Random.getstate(generator)
        case np.random.RandomState():
            state = generator.get_state(legacy=False)
        case _:
            state = _bits(generator).state
    text = json.dumps(state, default=lambda array: array.tolist(), separators=(",", ":"))
    size = max(512, 2 ** len(text).bit_length())  # padded, so that a draw does not change the count
    return torch.frombuffer(bytearray(text.ljust(size).encode()), dtype=torch.uint8)


def with_state(cls: Any, built: Any, saved: Tensor) -> Any:
    """Sets the state of `built`, or of a new generator of the class if `built` is None."""
    state = json.loads(saved.numpy().tobytes())
    if issubclass(cls, random.Random):
        generator = built or cls.__new__(cls)
        random.Random.setstate(generator, (state[0], tuple(state[1]), state[2]))
        return generator
    if built is None:
        bits = getattr(np.random, state["bit_generator"])()
        built = bits if issubclass(cls, np.random.BitGenerator) else cls(bits)
    if isinstance(built, np.random.RandomState):
        built.set_state(state)
    else:
        _bits(built).state = state
    return built


def _bits(generator: Any) -> Any:
    return getattr(generator, "bit_generator", generator)
