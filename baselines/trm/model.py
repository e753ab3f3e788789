"""The Tiny Recursive Model: one small network refines its working and its answer in turn.

Gradients pass through the last transition only, and the state carries over from one training step
to the next on the same batch. So it learns to improve an answer, at a depth that it could never
backpropagate through. A head learns when the answer is right, and evaluation stops there.
"""

from torch import Tensor, nn

from benchmark import ModelSpec, OptimizerBundle, OptimizerSpec, Submission, Trace
from kit import nn as parts

WIDTH = 128
REFINEMENTS = 4
TRANSITIONS = 3
SUPERVISIONS = 2  # training steps on each batch; the contract allows 8
TEST_SUPERVISIONS = 16
HALTING = True  # stop sooner where the model thinks that it is right
AVERAGING = 0.999
LEARNING_RATE = 4e-3


class Trm(parts.Recursion):
    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None = None
    ) -> tuple[Tensor, Tensor | Trace]:
        prompt = self.prompt.embed(input_ids, attention_mask)
        if labels is None:
            logits, _, used, history = self.think(
                prompt, attention_mask, TEST_SUPERVISIONS, HALTING
            )
            return logits, Trace(history.unbind(), used)
        logits, _, loss = self.learn(prompt, attention_mask, labels)
        return logits, loss


def build_model(spec: ModelSpec) -> nn.Module:
    return parts.Averaged(Trm(spec, WIDTH, REFINEMENTS, TRANSITIONS), AVERAGING)


def build_optimizer(model: nn.Module, spec: OptimizerSpec) -> OptimizerBundle:
    return parts.deep_supervision(parts.muon(model, spec, LEARNING_RATE), model, SUPERVISIONS)


SUBMISSION = Submission(
    build_model,
    build_optimizer,
    token_training_loss=parts.own_loss,
    batch_size=128,
    eval_batch_size=1000,
    forward_takes_labels=True,
    cuda_graph=True,
)
