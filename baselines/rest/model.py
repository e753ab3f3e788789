"""REST: supervise the thought that one loop hands to the next, and not only the answer.

One step is applied T times to a latent thought, a vector for each digit. Trained on the answer
alone, nothing makes the thought after a step look like the input before it. Each loop is the
producer for the next, and its output is its own decoded digits, never a value worked out here.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import ModelSpec, Submission, Trace
from kit import nn as parts

WIDTH = 256
THOUGHT = 32  # the width for each digit
CAUSALITY = 0.3  # each loss's weight; any may be 0
MINIMALITY = 0.1
SEPARABILITY = 0.01
STABILITY = 0.1
CURRICULUM = 0.4
ROWS_PER_STEP = 256
LEARNING_RATE = 5e-3


class Rest(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.config, self.places = spec, parts.places_of(spec)
        self.embed, self.head = nn.Embedding(10, THOUGHT), nn.Linear(THOUGHT, 10)
        self.mlp = nn.Sequential(
            *(nn.Linear((THOUGHT + 10) * self.places, WIDTH), nn.LayerNorm(WIDTH), nn.GELU()),
            *(nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH), nn.GELU()),
            *(nn.Linear(WIDTH, THOUGHT * self.places), nn.Unflatten(1, (self.places, THOUGHT))),
            nn.LayerNorm(THOUGHT),
        )
        self.minimality, self.stability = parts.Minimality(THOUGHT, 10), parts.Stability(THOUGHT)
        self.curriculum = parts.Curriculum(spec, rows=ROWS_PER_STEP, share=CURRICULUM)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None = None
    ) -> tuple[Tensor, Tensor | Trace]:
        n, x, _, depth = parts.read_fields(input_ids, attention_mask, self.places)
        rows, weights, loops = self.curriculum(depth)
        n, x, depth = F.one_hot(n[rows], 10), x[rows], depth[rows]
        thoughts = [self.embed(x)]
        for _ in range(loops):
            thoughts.append(self.step(thoughts[-1], n))
        history = self.head(torch.stack(thoughts[1:]))
        logits = parts.write_answer(parts.after(history, depth), attention_mask[rows], self.config)
        if labels is None:
            collapse = parts.collapse(thoughts[1], x)
            return logits, Trace(iterations=depth, measures={"collapse": collapse})

        losses, tokens = parts.row_losses(logits, labels[rows]), [x, *history.argmax(-1)]
        for t in range(1, loops):
            thought, decoded = thoughts[t], history[t - 1]
            given_text = self.head(self.step(self.embed(tokens[t]), n))
            terms = (
                CAUSALITY * parts.causality(history[t], given_text)
                + MINIMALITY * self.minimality(thought, decoded, tokens[t], tokens[t - 1])
                + SEPARABILITY * parts.separability(thought)
                + STABILITY * self.stability(thought, decoded)
            )
            losses = losses + terms * (t < depth) / (depth - 1).clamp_min(1)
        return parts.put_back(logits, rows, len(input_ids)), (weights * losses).sum()

    def step(self, thought: Tensor, n: Tensor) -> Tensor:
        return torch.as_tensor(self.mlp(torch.cat([thought, n], -1).flatten(1)))


SUBMISSION = Submission(
    Rest,
    partial(parts.adamw, lr=LEARNING_RATE),
    token_training_loss=parts.own_loss,
    batch_size=768,
    eval_batch_size=1000,
    forward_takes_labels=True,
    cuda_graph=True,
)
