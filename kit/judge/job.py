"""One file, one dataset, and how to run the one on the other."""

from dataclasses import dataclass

from kit.data.dataset import Dataset
from kit.judge.result import Check
from kit.protocol import DeviceType, Start

DEFAULT_SEED = 74


@dataclass(frozen=True, kw_only=True)
class Job:
    source: bytes
    dataset: Dataset
    seconds: float | None = None  # None: the dataset's tier decides
    steps: int | None = None  # exactly this many, with no clock
    seed: int = DEFAULT_SEED
    device: DeviceType | None = None  # None: the best present
    threads: int | None = None
    no_checks: bool = False
    checked: Check | None = None  # an earlier check of this source, which is then not repeated

    @property
    def train_seconds(self) -> float:
        return self.seconds or self.dataset.tier.seconds

    def start(self, seconds: float, *, rehearsal: bool = False) -> Start:
        cap = self.dataset.info.max_steps
        return Start(seconds=seconds, exact_steps=self.steps, max_steps=cap, rehearsal=rehearsal)
