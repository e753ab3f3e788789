"""LoopCD: decode a looped model by contrasting its last loop with its first.

The first loop is a weaker copy of the same model, so moving away from it goes further the way that
looping went. Training is unchanged: keep one checkpoint, and score it under each DECODING.
"""

from functools import partial

from torch import Tensor, nn

from benchmark import ModelSpec, Submission, Trace
from kit import nn as parts

WIDTH = 48
HEADS = 4
LOOPS = 6
LEARNING_RATE = 3e-3
TEST_LOOPS = 6
DECODING = "adaptive"  # or "plain", "logits", "hidden", "plausible"
STRENGTH = 0.3
MOST_STRENGTH = 0.75  # for "adaptive"


class LoopCd(parts.Transformer):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, width=WIDTH, heads=HEADS, layers=1)
        # Behind a linear head, "hidden" and "logits" would be the same thing.
        self.coda = nn.Sequential(nn.LayerNorm(WIDTH), parts.mlp(WIDTH), self.head)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Trace | None]:
        if self.training:
            return self.coda(self.iterate(input_ids, attention_mask, LOOPS)[-1]), None
        states = self.iterate(input_ids, attention_mask, TEST_LOOPS)
        history = self.coda(states)
        last, first = history[-1], history[0]
        decoded = {
            "plain": last,
            "logits": parts.contrast(last, first, STRENGTH),
            "hidden": self.coda(parts.contrast(states[-1], states[0], STRENGTH)),
            "adaptive": parts.contrast_adaptive(last, first, MOST_STRENGTH),
            "plausible": parts.contrast_plausible(last, first, STRENGTH / (1 + STRENGTH)),
        }
        return decoded[DECODING], Trace(history.unbind())


SUBMISSION = Submission(
    LoopCd, partial(parts.adamw, lr=LEARNING_RATE), batch_size=128, cuda_graph=True
)
