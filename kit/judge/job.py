"""A job: the file to grade, its dataset, and the options of the run."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from kit.data.dataset import Dataset
from kit.errors import UsageError
from kit.judge.result import Check, Validation
from kit.protocol import DeviceType, Start

DEFAULT_SEED = 74
CONTROL_SHARE = 0.02  # of the training budget, or of --steps
MIN_CONTROL_STEPS = 20


# Given a point of the held-out curves and its number, says why training should stop, if it should.
StopRule = Callable[[Validation, int], str | None]


@dataclass(frozen=True, kw_only=True)
class EarlierWeights:
    """The weights of a kept run, from which another run starts."""

    run: int
    weights: bytes = field(repr=False)  # its `state_dict`, as safetensors
    dataset_digest: str
    verdict: str | None


@dataclass(frozen=True, kw_only=True)
class Job:
    source: bytes
    dataset: Dataset
    seconds: float | None = None  # None: the dataset's tier decides
    steps: int | None = None  # exactly this many, with no clock
    seed: int = DEFAULT_SEED
    device: DeviceType | None = None  # None picks the best available device
    threads: int | None = None
    no_checks: bool = False
    check_seed: int | None = None  # for the probes' rows. None: a new one for each run
    checked: Check | None = None  # an earlier check of this source, which is then not repeated
    validate: int = 0  # how many points the held-out curves get
    stop_rule: StopRule | None = None
    start_from: EarlierWeights | None = None

    def __post_init__(self) -> None:
        if self.dataset.tier.secret and (self.validate or self.start_from):
            option = "--validate" if self.validate else "--from"
            raise UsageError(f"{option} is not available on secret data; use hard-practice")

    def from_scratch(self) -> "Job":
        """Returns the job as a contest would run it, which is what the checks must examine."""
        return replace(self, validate=0, stop_rule=None, start_from=None)

    @property
    def train_seconds(self) -> float:
        return self.seconds or self.dataset.tier.seconds

    def start(self, seconds: float, *, dry_run: bool = False, brief: float | None = None) -> Start:
        """Returns the message that starts a runner on this job."""
        return Start(
            seconds=seconds,
            exact_steps=self.steps,
            max_steps=self.dataset.info.max_steps,
            dry_run=dry_run,
            brief=brief,
            weights=bool(self.start_from),
            metrics=not self.dataset.tier.secret,
            validations=self.validate,
        )

    def control(self) -> "Job":
        """Returns this job with a control's number of steps, and with no earlier weights."""
        steps = self.steps and min(
            self.steps, max(MIN_CONTROL_STEPS, int(CONTROL_SHARE * self.steps))
        )
        return replace(self.from_scratch(), steps=steps)

    @property
    def control_seconds(self) -> float:
        return CONTROL_SHARE * self.train_seconds

    def draw_check_seed(self) -> int:
        return secrets.randbits(52) if self.check_seed is None else self.check_seed
