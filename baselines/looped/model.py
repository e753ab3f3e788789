"""The Looped Transformer for length generalisation (Fan et al. 2025).

One causal block, with no positions, is looped with the input added back each time. A row is
supervised only after the number of loops that it needs: T, or its length on the other tasks. Rows
of different lengths so teach the block one step that does not depend on the length.
"""

from functools import partial

import torch
from torch import Tensor

from benchmark import ModelSpec, Submission, Trace
from kit import nn as parts

WIDTH = 32
HEADS = 4
LAYERS = 1
PRODUCT = False  # for multiplication, where a row needs the product of its operands' lengths
FIXED_LOOPS = 0  # above 0, every row takes this many: the control
CURRICULUM = 0.4  # the share of the budget after which the longest rows are admitted
ROWS_PER_STEP = 64
LEARNING_RATE = 5e-3
STOP = "known"  # in evaluation; or where it is most confident, by "row" or by "batch"
SEARCH = 48  # the loops among which confidence chooses


class Looped(parts.Transformer):
    def __init__(self, spec: ModelSpec) -> None:
        causal = partial(parts.Attention, causal=True)
        super().__init__(
            spec, width=WIDTH, heads=HEADS, layers=LAYERS, attention=causal, positions=False
        )
        self.curriculum = parts.Curriculum(spec, rows=ROWS_PER_STEP, share=CURRICULUM)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None = None
    ) -> tuple[Tensor, Tensor | Trace]:
        needed = parts.steps_needed(input_ids, attention_mask, product=PRODUCT)
        rows, weights, loops = self.curriculum(needed)
        searching = labels is None and STOP != "known"
        loops = FIXED_LOOPS or (SEARCH if searching else loops)
        history = self.head(self.iterate(input_ids[rows], attention_mask[rows], loops))
        used = torch.full_like(rows, loops) if FIXED_LOOPS else needed[rows]
        if searching:
            slots = parts.answer_slots(input_ids, attention_mask)
            used = parts.most_confident(history, slots, per_row={"row": True, "batch": False}[STOP])
        logits = parts.after(history, used)
        if labels is None:
            return logits, Trace(history.unbind(), used)
        loss = (weights * parts.row_losses(logits, labels[rows])).sum()
        return parts.put_back(logits, rows, len(input_ids)), loss


SUBMISSION = Submission(
    Looped,
    partial(parts.muon, lr=LEARNING_RATE, weight_decay=0.1, hold=CURRICULUM),
    token_training_loss=parts.own_loss,
    batch_size=640,
    eval_batch_size=1000,
    forward_takes_labels=True,
    cuda_graph=True,
)
