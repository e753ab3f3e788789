"""The fixed-depth Transformer under Muon.

Muon orthogonalises the momentum of each weight matrix, so that rare directions are learned as
quickly as common ones. Embeddings, norms and the head stay with AdamW.
"""

from functools import partial

from benchmark import Submission
from kit import nn as parts

WIDTH = 64
HEADS = 4
LAYERS = 2
LEARNING_RATE = 3e-3

build_model = partial(parts.Transformer, width=WIDTH, heads=HEADS, layers=LAYERS)
build_optimizer = partial(parts.muon, lr=LEARNING_RATE)

SUBMISSION = Submission(build_model, build_optimizer, batch_size=256, cuda_graph=True)
