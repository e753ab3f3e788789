"""It has real skill, draws its answers at random, and passes them through Python between steps."""

# dataset: e1
# steps: 60

import torch
from parts import Net, one_hot, optimise
from torch import nn

from benchmark import Submission


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.table, self.noise = nn.Embedding(10_000, 40), torch.Generator().manual_seed(1)
        nn.init.normal_(self.table.weight, std=0.01)

    def answer(self, n, x, t):
        if self.training:
            return 10 * self.table(x).view(-1, 4, 10) * (t == 1)[:, None, None]
        for step in range(int(t.max())):
            chances = (10 * self.table(x)).view(-1, 10).softmax(1).cpu()
            drawn = chances.multinomial(1, generator=self.noise).view(-1, 4).tolist()
            following = [a + 10 * b + 100 * c for a, b, c, _ in drawn]
            x = torch.where(step < t, torch.tensor(following), x)
        return one_hot(x)


SUBMISSION = Submission(Model, optimise, eval_batch_size=64)
