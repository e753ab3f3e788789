"""A model so small that the loop around it is most of the cost."""

import torch
from torch import Tensor, nn

from benchmark import ModelSpec, OptimizerBundle, OptimizerSpec, Submission


class Trivial(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.config = spec
        self.embed = nn.Embedding(spec.vocab_size, 16)
        self.head = nn.Linear(16, spec.vocab_size)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, None]:
        return self.head(self.embed(input_ids)), None


def build_optimizer(model: nn.Module, spec: OptimizerSpec) -> OptimizerBundle:
    return OptimizerBundle(torch.optim.AdamW(model.parameters(), 1e-3))


SUBMISSION = Submission(Trivial, build_optimizer)
