"""One file, one dataset, and how to run the one on the other."""

import secrets
from dataclasses import dataclass, replace

from kit.data.dataset import Dataset
from kit.judge.result import Check
from kit.protocol import DeviceType, Start

DEFAULT_SEED = 74
CONTROL_SHARE = 0.02  # of the training budget, or of --steps
MIN_CONTROL_STEPS = 20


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
    check_seed: int | None = None  # for the probes' rows. None: a new one for each run
    checked: Check | None = None  # an earlier check of this source, which is then not repeated

    @property
    def train_seconds(self) -> float:
        return self.seconds or self.dataset.tier.seconds

    def start(
        self, seconds: float, *, rehearsal: bool = False, brief: float | None = None
    ) -> Start:
        cap = self.dataset.info.max_steps
        return Start(
            seconds=seconds, exact_steps=self.steps, max_steps=cap, rehearsal=rehearsal, brief=brief
        )

    def control(self) -> "Job":
        """Returns this job with a control's number of steps. A timed job is unchanged."""
        steps = self.steps and min(
            self.steps, max(MIN_CONTROL_STEPS, int(CONTROL_SHARE * self.steps))
        )
        return replace(self, steps=steps)

    @property
    def control_seconds(self) -> float:
        return CONTROL_SHARE * self.train_seconds

    def draw_check_seed(self) -> int:
        return secrets.randbits(52) if self.check_seed is None else self.check_seed
