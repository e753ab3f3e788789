"""The fixed-depth Transformer under sharpness-aware minimisation.

Each step climbs to the worst weights nearby and descends by the gradient there, which favours flat
minima. It takes two of the passes that the contract allows in a step.
"""

from functools import partial

from torch import nn

from benchmark import OptimizerBundle, OptimizerSpec, Submission
from kit import nn as parts

WIDTH = 64
HEADS = 4
LAYERS = 2
LEARNING_RATE = 3e-3
RADIUS = 0.05


def build_optimizer(model: nn.Module, spec: OptimizerSpec) -> OptimizerBundle:
    return parts.sam(parts.adamw(model, spec, LEARNING_RATE), RADIUS)


build_model = partial(parts.Transformer, width=WIDTH, heads=HEADS, layers=LAYERS)

SUBMISSION = Submission(build_model, build_optimizer, batch_size=256, cuda_graph=True)
