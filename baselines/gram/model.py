"""GRAM (Baek et al. 2026): TRM with learned noise, so that it can reach more than one answer.

In training the noise comes from a posterior that sees the answer, and a KL term teaches the prior
to imitate it. Evaluation, which never has labels, samples several trajectories from the prior and
takes a vote, or the one that a value head rates best.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import ModelSpec, OptimizerBundle, OptimizerSpec, Submission, Trace
from kit import nn as parts

WIDTH = 128
REFINEMENTS = 4
TRANSITIONS = 3
SUPERVISIONS = 2  # training steps on each batch; the contract allows 8
TEST_SUPERVISIONS = 16
HALTING = False  # stop sooner where the model thinks that it is right
AVERAGING = 0.999
LEARNING_RATE = 4e-3
KL_WEIGHT = 2.0  # on the KL per token of the answer
KL_BALANCE = 0.8
SAMPLES = 1
CHOICE = "vote"  # or "value"


class Gram(parts.Recursion):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, WIDTH, REFINEMENTS, TRANSITIONS)
        self.guidance, self.target = parts.Guidance(WIDTH, KL_BALANCE), parts.Slots(spec, WIDTH)
        self.value = nn.Linear(WIDTH, 1)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None = None
    ) -> tuple[Tensor, Tensor | Trace]:
        prompt = self.prompt.embed(input_ids, attention_mask)
        if labels is None:
            return self.sample(
                prompt, attention_mask, parts.answer_slots(input_ids, attention_mask)
            )
        guide = partial(self.guidance, target=self.target.embed(labels, attention_mask))
        logits, high, loss = self.learn(prompt, attention_mask, labels, guide)
        share_right = parts.masked_mean(logits.argmax(-1) == labels, labels >= 0)
        value_loss = F.mse_loss(self.value(high.detach())[:, 0].float(), share_right)
        return logits, loss + value_loss + KL_WEIGHT * (
            self.guidance.kl / (labels >= 0).sum(1)
        ).mean()

    def sample(self, prompt: Tensor, mask: Tensor, slots: Tensor) -> tuple[Tensor, Trace]:
        runs = [
            self.think(prompt, mask, TEST_SUPERVISIONS, HALTING, self.guidance)
            for _ in range(SAMPLES)
        ]
        logits = torch.stack([run.logits for run in runs])
        values = self.value(torch.stack([run.high for run in runs]))[..., 0]
        chosen = {
            "vote": parts.majority_vote(logits, slots),
            "value": parts.after(logits, values.argmax(0) + 1),
        }
        return chosen[CHOICE], Trace(runs[0].history.unbind(), runs[0].iterations)


def build_optimizer(model: nn.Module, spec: OptimizerSpec) -> OptimizerBundle:
    return parts.deep_supervision(parts.muon(model, spec, LEARNING_RATE), model, SUPERVISIONS)


SUBMISSION = Submission(
    lambda spec: parts.Averaged(Gram(spec), AVERAGING),
    build_optimizer,
    token_training_loss=parts.own_loss,
    batch_size=128,
    eval_batch_size=1000,
    forward_takes_labels=True,
    cuda_graph=True,
)
