"""A fixed-depth Transformer: the control.

It spends the same computation on every prompt, so it has no way to square more often when T
grows. It memorises the training rows and little else.
"""

from functools import partial

from benchmark import Submission
from kit import nn as parts

WIDTH = 64
HEADS = 4
LAYERS = 2
LEARNING_RATE = 3e-3

SUBMISSION = Submission(
    partial(parts.Transformer, width=WIDTH, heads=HEADS, layers=LAYERS),
    partial(parts.adamw, lr=LEARNING_RATE),
    batch_size=256,
    cuda_graph=True,
)
