"""Long multiplication and long division, with every cell learned from final answers.

The wiring is supplied: which bits meet in which cell, and in what order. What a cell does is not.
Each is a small table that starts random, and nothing tells it to multiply, add or subtract. The
same cells serve every place and every step, so tables that are right on small numbers are right on
numbers of any size, at any T.

In training a bit is a probability, which lets gradients through. Training starts on the rows that
need no division, and admits larger quotients as the budget is spent. A random start can get stuck,
so many copies train side by side, and the one with the lowest loss answers.

It reads numerals as plain, so it gets nothing under Hard's disguise.
"""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import ModelSpec, Submission
from kit import nn as parts

COPIES = 512
ROWS_PER_STEP = 8  # chosen from a larger batch by the curriculum
MAX_BITS = 14  # longer moduli cost more to train on, and are left out where there are others
DOUBLINGS = 3  # how often the admitted length of the quotient doubles during training
INITIAL_SCALE = 0.3
LEARNING_RATE = 1.0
WEIGHT_DECAY = 0.03  # keeps the tables from saturating, so that a wrong entry can still change
SHAPES = {  # an axis for each bit that a cell reads, and a last one if it writes two
    "pair": (2, 2),  # two bits of x
    "column": (2, 2, 2, 2),  # a bit of each number and a carry; writes a bit and a carry
    "divisor": (2,),  # a bit of N
    "first_carry": (),  # of each round of division
    "choose": (2, 2, 2),  # that round's last carry, the bit before it and the bit after it
}

Cells = dict[str, Tensor]  # each is [*shape, 1, 1, copies]; bits are [places, rows, copies]


def read(table: Tensor, *bits: Tensor) -> Tensor:
    """Looks up the table's first axes. A bit between 0 and 1 gets a blend of both entries."""
    for bit in bits:
        if_zero, if_one = table
        table = torch.lerp(if_zero, if_one, bit)
    return table


def ripple(cells: Cells, first: Tensor, second: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
    """Runs the column cell along two numbers. Returns the bits written and the last carry."""
    bits, carry_out = read(cells["column"], first, second).unbind(1)
    carries = [carry.expand_as(bits[0, 0])]
    for if_zero, if_one in zip(*carry_out, strict=True):
        carries.append(torch.lerp(if_zero, if_one, carries[-1]))
    return read(bits, torch.stack(carries[:-1])), carries[-1][None]


def long_multiplication(cells: Cells, x: Tensor) -> Tensor:
    """For each bit of x, pairs it with all of x, ripples that into a total, and shifts."""
    pairs = read(cells["pair"], x)
    total, finished = torch.zeros_like(pairs[0]), []
    for bit in x:
        total, carry = ripple(cells, total, read(pairs, bit), x.new_zeros(()))
        finished.append(total[:1])
        total = torch.cat([total[1:], carry])
    return torch.cat([*finished, total])


def long_division(cells: Cells, number: Tensor, n: Tensor, rounds: int) -> Tensor:
    """In each round, brings down a bit, ripples N into the rest, and chooses which bits to keep."""
    divisor = read(cells["divisor"], resized(n, len(n) + 1))
    number = resized(number, len(n) + rounds)
    rest = number[rounds:]
    for bit in number[:rounds].flip(0):
        before = torch.cat([bit[None], rest])
        after, carry = ripple(cells, before, divisor, cells["first_carry"][0])
        rest = read(cells["choose"], carry, before[:-1], after[:-1])
    return rest


def step(cells: Cells, x: Tensor, n: Tensor, rounds: int) -> Tensor:
    product = long_multiplication(cells, x)
    return long_division(cells, product, n, rounds)[: len(product)]


def resized(bits: Tensor, width: int) -> Tensor:
    return F.pad(bits, (0, 0, 0, 0, 0, width - len(bits)))


def wires(numbers: Tensor, width: int) -> Tensor:
    """Lays integers out as bits that all copies share."""
    return parts.to_bits(numbers, width).T.contiguous()[..., None]


class Calculator(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.config, self.places, self.loop = spec, parts.places_of(spec), parts.Loop(spec)
        self.tables = nn.ParameterDict()
        for name, shape in SHAPES.items():
            self.tables[name] = INITIAL_SCALE * torch.randn(*shape, 1, 1, COPIES)
        self.losses = nn.Buffer(torch.zeros(COPIES))  # a moving average for each copy
        self.depth = self.width = 0  # the T that training uses, and the bits of its longest N

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        n, x, _, depth = parts.read_fields(input_ids, attention_mask, self.places)
        n, x = parts.to_number(n).clamp_min(1), parts.to_number(x)
        if labels is None:
            return self.logits(self.answer(n, x, depth), attention_mask), None
        rounds = int(2 ** (DOUBLINGS * self.config.progress())) - 1
        rows, admitted = self.lesson(n, x, depth, rounds)
        bits, mask = self.practise(n[rows], x[rows], rounds), attention_mask[rows]
        answers = parts.to_number(parts.read_answer(labels[rows], mask, self.places))
        right = torch.lerp(1 - bits, bits, wires(answers, len(bits)))  # the chance of each true bit
        losses = parts.masked_mean(-(right + 1e-4).log().mean(0).T, admitted)
        self.losses.lerp_(losses.detach(), 0.05)
        logits = self.logits(self.best(bits)[..., 0].T, mask)
        return parts.put_back(logits, rows, len(depth)), losses.sum()

    def lesson(self, n: Tensor, x: Tensor, depth: Tensor, rounds: int) -> tuple[Tensor, Tensor]:
        """Picks rows of the shallowest T on which only the last step divides, within `rounds`."""
        if self.loop.due(n):
            self.depth = int(depth.min())
            self.width = int(n[n <= n.min().clamp_min(2**MAX_BITS)].max()).bit_length()
        fits = (depth == self.depth) & (n < 2**self.width)
        limit = (n.log2() + n.log2().clamp_max(rounds)) * 0.5**self.depth
        admitted = fits & (x.log2() < limit)
        rows = (~admitted).byte().argsort(stable=True)[:ROWS_PER_STEP]
        return rows, admitted[rows]

    def practise(self, n: Tensor, x: Tensor, rounds: int) -> Tensor:
        """Runs every copy on probabilities, with no more places than the admitted rows need."""
        cells = {name: table.sigmoid() for name, table in self.tables.items()}
        bits = wires(x, math.ceil((self.width + rounds) / 2**self.depth))
        for _ in range(self.depth - 1):
            bits = long_multiplication(cells, bits)[: self.width]
        return step(cells, bits, wires(n, self.width), rounds)

    def answer(self, n: Tensor, x: Tensor, depth: Tensor) -> Tensor:
        """Runs the best copy T times, with its tables rounded to 0 and 1."""
        cells = {name: (self.best(table) > 0).float() for name, table in self.tables.items()}
        width = int(n.max()).bit_length()

        def advance(x: Tensor, n: Tensor) -> Tensor:
            return parts.from_bits(step(cells, wires(x, width), wires(n, width), width)[..., 0].T)

        return parts.to_bits(self.loop.repeat(advance, depth, x, n), width)

    def best(self, copies: Tensor) -> Tensor:
        return copies.index_select(-1, self.losses.argmin()[None])

    def logits(self, bits: Tensor, mask: Tensor) -> Tensor:
        return parts.write_answer(parts.digit_logits(bits, self.places), mask, self.config)


SUBMISSION = Submission(
    Calculator,
    partial(parts.adamw, lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY, warmup=0, hold=0.8),
    token_training_loss=parts.own_loss,
    batch_size=8192,
    eval_batch_size=1024,
    forward_takes_labels=True,
    cuda_graph=True,
)
