"""Exports a kept checkpoint's weights under the model's own names.

Only the model knows those names, so it is rebuilt in a sandbox. That needs no GPU.
"""

import math

from kit.errors import UsageError
from kit.judge import transfer
from kit.judge.launch import Host
from kit.judge.result import GradingError
from kit.judge.sandbox import Sandbox
from kit.protocol import Ask, Setup, Start


def named_weights(source: bytes, checkpoint: bytes, setup: Setup, host: Host) -> bytes:
    """Returns the model's `state_dict` as safetensors."""
    setup = setup.model_copy(update={"device": "cpu", "rlimits": host.rlimits()})
    try:
        with Sandbox("predict", host, [], lambda _: None) as sandbox:
            sandbox.prepare(setup, checkpoint)
            sandbox.deadline = math.inf
            sandbox.send(Start(seconds=3600, exact_steps=None, max_steps=None), source)
            sandbox.send(Ask(want="weights"))
            return transfer.unscored_tensors(sandbox)
    except GradingError as error:
        raise UsageError(f"the model could not be rebuilt from its checkpoint: {error}") from None
