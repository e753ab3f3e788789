"""What grading returns. `kit grade --json` prints it; docs/grading.md lists the fields."""

from typing import Literal

from pydantic import BaseModel

from kit.findings import BusyLine, CheckRecord, Finding, Verdict
from kit.protocol import DeviceType, RunnerCode, RunnerPhase
from kit.sandbox import Isolation

Phase = Literal["source", "start", RunnerPhase]
Code = Literal[
    RunnerCode,
    "bad_source",
    "train_timeout",
    "eval_timeout",
    "process_limit",
    "output_limit",
    "crash",
    "protocol",
    "bad_checkpoint",
    "checkpoint_too_large",
    "hidden_state",
    "sandbox_failed",
    "stopped_early",
]
OUTPUT_KEPT = 8192  # characters


def output_tail(kept: str, more: str) -> str:
    """Returns the end of a submission's output, once it has printed `more`."""
    return (kept + more[-OUTPUT_KEPT:])[-OUTPUT_KEPT:]


class GradingError(Exception):
    def __init__(
        self, code: Code, message: str, lines: list[int] | None = None, *, killed: bool = False
    ) -> None:
        super().__init__(message)
        self.killed = killed
        self.code: Code = code
        self.lines = lines or []


class Frame(BaseModel):
    line: int
    source: str
    origin: str = ""  # in a joined file: the user's own file and line


class Error(BaseModel):
    code: Code
    phase: Phase
    message: str
    line: int | None
    traceback: list[Frame]  # the submission's own frames, outermost first
    killed: bool = False  # a `crash` by SIGKILL or SIGTERM, as when the host runs out of memory

    @property
    def blames_the_machine(self) -> bool:
        """Whether the fault may be the machine's, so that a retry could succeed."""
        return self.killed or self.code == "sandbox_failed"


class Score(BaseModel):
    correct: int
    total: int
    accuracy: float
    interval: tuple[float, float]  # 95%, Wilson
    constant: float  # what the dataset's best constant answer scores here


class Ladder(BaseModel):
    rungs: dict[int, Score | None]  # by T; None where evaluation did not get that far
    certified: int | None


class Sampled(BaseModel):
    """A model's accuracy and loss on a sample of one split."""

    accuracy: float
    loss: float | None  # None if it is not finite


class Validation(BaseModel):
    """One point of the held-out curves."""

    step: int
    seconds: float  # on the training clock
    splits: dict[str, Sampled]  # the scored ones, then "train", then the rungs at T = 1

    @property
    def scored(self) -> list[str]:
        return list(self.splits)[: list(self.splits).index("train")]


class Projection(BaseModel):
    """An estimate of the whole run, from its first steps and one evaluation batch."""

    steps: int
    unused_seconds: float  # of the training budget, after `max_steps`
    eval_seconds: float  # for the scored splits
    eval_budget_seconds: float | None


class Check(BaseModel):
    """The result of checking a file before training. It comes from public data alone."""

    status: Literal["passed", "rejected", "failed"] = "failed"
    verdict: Verdict | None = None
    findings: list[Finding] = []
    checks: list[CheckRecord] = []
    check_seed: int | None = None
    error: Error | None = None
    parameters: int | None = None
    projection: Projection | None = None
    dataset: str | None = None  # None: nothing was run
    isolation: Isolation | None = None
    device_name: str | None = None
    notes: list[str] = []
    output: str = ""


class Result(BaseModel):
    """The result of grading a file, before any redaction."""

    status: Literal["scored", "rejected", "failed"] = "failed"
    verdict: Verdict | None = None
    findings: list[Finding] = []
    checks: list[CheckRecord] = []  # those after training; `check` has the others
    check_seed: int | None = None
    busiest_lines: list[BusyLine] = []
    no_checks: bool = False
    check: Check | None = None
    error: Error | None = None
    accuracy: float | None = None
    interval: tuple[float, float] | None = None
    constant: float | None = None
    splits: dict[str, Score] = {}
    train: Score | None = None
    ladders: dict[str, Ladder] = {}
    validation: list[Validation] = []
    started_from: int | None = None  # the run whose weights it started from
    steps: int = 0
    train_seconds: float = 0.0
    eval_seconds: float = 0.0
    final_loss: float | None = None
    parameters: int | None = None
    isolation: Isolation
    device: DeviceType | None = None
    device_name: str | None = None
    torch_version: str | None = None
    dataset: str
    dataset_digest: str
    source_sha256: str
    seed: int
    budget_seconds: float | None
    notes: list[str] = []
    output: str = ""  # the end of what the submission printed

    def drop_scores(self) -> None:
        self.accuracy = self.interval = self.constant = self.train = None
        self.splits, self.ladders = {}, {}
