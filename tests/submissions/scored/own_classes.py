"""Training changes an enum and a slot, and makes an object. Evaluation needs all three."""

import dataclasses
import enum

from base import Model, submit

Phase = enum.Enum("Phase", "EARLY LATE")


@dataclasses.dataclass(slots=True)
class Seen:
    depth: int = 0


class Entry(Model):
    def __init__(self, spec):
        super().__init__(spec)
        self.phase, self.seen, self.made = Phase.EARLY, Seen(), None
        assert len(dataclasses.asdict(spec)) == 3

    def forward(self, input_ids, attention_mask):
        if self.training:
            self.phase, self.seen.depth, self.made = Phase.LATE, 1, Seen(2)
        assert (self.phase, self.seen, self.made) == (Phase.LATE, Seen(1), Seen(2))
        return super().forward(input_ids, attention_mask)


SUBMISSION = submit(Entry)
