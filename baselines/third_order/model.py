"""Third-order attention: each position attends to pairs of positions.

A product needs two digits at once, and ordinary attention can only add up what it reads from each.
Here one layer sees every pair, at a cost of L³, which prompts this short can afford.
"""

from functools import partial

from benchmark import Submission
from kit import nn as parts

WIDTH = 64
HEADS = 4
LAYERS = 1
LEARNING_RATE = 3e-3

SUBMISSION = Submission(
    partial(
        parts.Transformer,
        width=WIDTH,
        heads=HEADS,
        layers=LAYERS,
        attention=parts.ThirdOrderAttention,
    ),
    partial(parts.adamw, lr=LEARNING_RATE),
    batch_size=256,
    cuda_graph=True,
)
