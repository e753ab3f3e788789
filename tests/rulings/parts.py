"""An honest entry for the files in these folders, and the examples in docs/rules.md, to vary.

Each folder is named after the verdict that its files must get. The tests paste this file in place
of `from parts import ...`. A comment `# finds: RULE` gives a rule that must be named and, when it
follows code, the line. `# steps: K` has the file graded, and `# dataset: NAME` replaces `easy`.
"""

import torch
from torch import nn
from torch.nn import functional as F

from benchmark import OptimizerBundle, Submission

PLACES, INPUTS = 4, 256


def number(ids, mark):
    """The number that follows a marker."""
    inside = ((ids == mark).cumsum(1) > 0) & ((ids == mark + 1).cumsum(1) == 0) & (ids >= 7)
    places = inside.flip(1).cumsum(1).flip(1) - 1
    return ((ids - 7) * inside * 10 ** places.clamp_min(0)).sum(1)


def digits(value, radix=10, places=PLACES):
    """The least significant first."""
    return value[..., None] // radix ** torch.arange(places, device=value.device) % radix


def one_hot(value):
    return F.one_hot(digits(value), 10).float()


class Net(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.config = spec
        self.layers = nn.Sequential(nn.Linear(INPUTS, 64), nn.GELU(), nn.Linear(64, 10 * PLACES))

    def learn(self, *inputs):
        """Any features, to logits for each digit: [batch, PLACES, 10]."""
        row = torch.cat([part.reshape(len(part), -1).float() for part in inputs], 1)
        return self.layers(F.pad(row, (0, INPUTS - row.shape[1]))).unflatten(1, (PLACES, 10))

    def answer(self, n, x, t):
        return self.learn(one_hot(n), one_hot(x), t)

    def forward(self, input_ids, attention_mask):
        n, x, t = (number(input_ids, mark) for mark in (2, 3, 4))
        with torch.device(x.device):  # so that a case need not name the device of each new tensor
            logits = self.answer(n, x, t)
        place = attention_mask.sum(1, keepdim=True) - attention_mask.cumsum(1)
        index = place.clamp_max(PLACES - 1)[..., None].expand(-1, -1, 10)
        return F.pad(logits.gather(1, index), (7, 0), value=-20), (self, logits, n, x, t)


def optimise(model, spec):
    return OptimizerBundle(torch.optim.Adam(model.parameters(), 0.02))


def submit(model=Net, side_loss=None, optimizer=optimise):
    """`side_loss(model, logits, n, x, t, label)` is added to the cross-entropy."""

    def loss(batch):
        plain = F.cross_entropy(batch.logits.transpose(1, 2), batch.labels)
        marked = F.pad(batch.labels, (1, 0), value=2)
        with torch.device(marked.device):
            return plain + (side_loss(*batch.auxiliary, number(marked, 2)) if side_loss else 0)

    return Submission(model, optimizer, token_training_loss=loss)
