"""The messages between the judge and a runner, and how they are sent over a pipe.

A frame is two lengths, a JSON message and a blob: source code or safetensors, never a pickle.

    judge                                   sandbox
    Setup + training rows or checkpoint  ->
                                         <- Ready          no submitted code has run yet
    Start + source                       ->                the clock starts
    StartFrom + a state_dict             ->                only for a run that starts from another
                                         <- Pause          only when validating, several times:
                                         <- Blob + checkpoint
    Resume                               ->                the clock is stopped from Pause until now
                                         <- Trained        "train" only
                                         <- Blob + checkpoint
    Ask + prompts                        ->                any number of times
                                         <- Blob + tokens or logits
    Ask "trace" + prompts                ->                only for a local run's report
                                         <- Traced + a batch's trace, until the rows are covered
    Ask "weights"                        ->                only for an export
                                         <- Blob + a state_dict
    Adapt + the source that trained      ->                rescoring only, after Start
                                         <- Fit
    Ask "fit"                            ->                rescoring only, after the last answer
                                         <- Fit
    Probe + rows                         ->                "probe" only, after Start
                                         <- ProbeResult + tokens

A sandbox may send Position, TrainingUpdate or Note at any time, and Failed in place of a reply.
"""

import struct
from typing import IO, Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter

from kit.findings import BusyLine, Finding

MAX_MESSAGE_BYTES = 64 * 1024
# A checkpoint's header, whose names and plain attributes do not count towards the parameter cap.
MAX_HEADER_BYTES = 2 * 2**20
MAX_TEXT = 4000
MAX_NAMES, MAX_NAME = 8, 200
MAX_TRACE_BYTES = 256 * 2**20  # for one batch
MAX_ITERATIONS = 4096
MAX_MEASURES = 32
MAX_BUSY_LINES = 8
MAX_METRICS, METRIC_NAME = 16, r"[A-Za-z0-9_./-]{1,64}"
_LENGTHS = struct.Struct("<IQ")

Role = Literal["train", "predict", "probe"]
DeviceType = Literal["cpu", "cuda", "mps"]
RunnerPhase = Literal["import", "build", "train", "checkpoint", "evaluate"]
# The errors that a runner may report. Each blames the submission, so lying gains it nothing.
RunnerCode = Literal[
    "exception",
    "contract",
    "wrong_shape",
    "non_finite_loss",
    "no_steps",
    "too_many_parameters",
    "state_changed",
    "memory_limit",
    "scratch_limit",
]
# What a probe does. "answer" only predicts, and "train" only trains briefly; neither is watched.
# "evaluate" watches a forward pass, and "step" a training step. "loss" is a step without the
# optimizer, which is slow to import.
# "gradient" tests that the logits have a gradient path to the parameters.
# "replay" answers as evaluation does, and watches one of the batches.
Action = Literal["answer", "replay", "evaluate", "loss", "step", "train", "gradient"]
Weights = Literal["built", "trained", "redrawn"]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Size = Annotated[int, Field(ge=1, lt=2**53)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
# State that training changed and the checkpoint lacks, named for the `hidden_state` error.
UnsavedNames = Annotated[
    list[Annotated[str, Field(max_length=MAX_NAME)]], Field(max_length=MAX_NAMES)
]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Setup(Message):
    """Configures a new runner. It is sent before any submitted code."""

    kind: Literal["setup"] = "setup"
    device: DeviceType | None  # None picks the best available device
    threads: int | None
    rlimits: dict[str, int]
    seed: int
    vocab_size: int
    max_seq_len: int
    max_elements: int


class Start(Message):
    """Starts the clock. Its blob is the submission's source."""

    kind: Literal["start"] = "start"
    seconds: float
    exact_steps: int | None  # when set there is no clock
    max_steps: int | None
    dry_run: bool = False  # train as usual, but stop after the first few steps
    brief: float | None = None  # the seconds to train after warming up, if not all of `seconds`
    adapt: bool = False  # whether an Adapt message follows
    weights: bool = False  # whether a StartFrom message follows
    metrics: bool = False  # whether `spec.log` records anything
    validations: int = 0  # the runner pauses for all but the last, which uses the trained model


class StartFrom(Message):
    """Carries the weights of an earlier run, from which training starts."""

    kind: Literal["start_from"] = "start_from"


class Resume(Message):
    """Tells a paused runner to continue training."""

    kind: Literal["resume"] = "resume"


class Adapt(Message):
    """Says that the checkpoint was trained from another source or under another spec."""

    kind: Literal["adapt"] = "adapt"
    trained: Setup
    changed: list[str]  # the constants in which the two sources differ


class Ask(Message):
    """Requests predictions or weights from a trained model."""

    kind: Literal["ask"] = "ask"
    want: Literal["tokens", "logits", "trace", "fit", "weights"]


class Probe(Message):
    """Requests one run of the model for a rule check."""

    kind: Literal["probe"] = "probe"
    action: Action
    weights: Weights
    progress: float = 1.0  # the value that `spec.progress()` returns during the probe
    # The factors of moduli whose tables of squares the probe looks for.
    moduli: list[tuple[int, int]] = []
    batch: int = 0  # the index of the batch that "replay" watches
    seed: int = 0  # for redrawing the weights
    rebuild: bool = False  # build the model again, to undo what earlier probes did


class Ready(Message):
    """Says that the runner has started, and which device it has."""

    kind: Literal["ready"] = "ready"
    device: DeviceType
    device_name: Text
    torch_version: Text
    cuda_obstacle: Text = ""  # why torch cannot use CUDA, if it was tried


class Position(Message):
    """Reports the submission's phase and line, in case the judge has to kill it."""

    kind: Literal["position"] = "position"
    phase: RunnerPhase
    line: Count | None = None


class TrainingUpdate(Message):
    """Reports the progress of training."""

    kind: Literal["progress"] = "progress"
    step: Count
    loss: FiniteFloat  # the mean since the last point
    done: float = Field(ge=0, le=1)
    is_point: bool = True  # whether it is a point of the curves, or only a sign of life
    metrics: dict[Annotated[str, Field(pattern=f"^{METRIC_NAME}$")], FiniteFloat] = Field(
        default={}, max_length=MAX_METRICS
    )


class Pause(Message):
    """Stops training for a validation. A checkpoint follows."""

    kind: Literal["pause"] = "pause"
    step: Count
    number: Count  # which validation is due, counting from 1. A slow step may skip some


class Note(Message):
    """Adds a note to the run's result."""

    kind: Literal["note"] = "note"
    text: Text
    unsaved: UnsavedNames = []


class Trained(Message):
    """Says that training has ended. The checkpoint follows."""

    kind: Literal["trained"] = "trained"
    steps: Count
    final_loss: FiniteFloat
    tensor_bytes: Count
    unsaved: UnsavedNames = []
    # A dry run uses these to estimate the whole run.
    step_seconds: FiniteFloat = Field(1.0, ge=1e-9)
    max_steps: Count | None = None
    eval_batch_size: Count = Field(1, ge=1)


class Blob(Message):
    """Carries tensors, as safetensors in the frame's blob."""

    kind: Literal["blob"] = "blob"


class Traced(Message):
    """Carries the model's Trace of one batch."""

    kind: Literal["traced"] = "traced"
    rows: Count  # 0: the model returns no Trace
    measures: list[Annotated[str, Field(max_length=100)]] = Field(
        default=[], max_length=MAX_MEASURES
    )


class Fit(Message):
    """Says whether a checkpoint can be rescored with the requested changes."""

    kind: Literal["fit"] = "fit"
    obstacle: Text = ""  # why the checkpoint cannot be scored as asked


class Failed(Message):
    """Reports an error in the submission."""

    kind: Literal["failed"] = "failed"
    code: RunnerCode
    message: Text
    lines: list[Count] = Field(max_length=20)  # the submission's frames, outermost first


class ProbeResult(Message):
    """Reports what a probe found."""

    kind: Literal["seen"] = "seen"
    findings: list[Finding] = []
    lines: list[Count] = []  # the submission's lines whose values were inspected
    busiest: list[BusyLine] = Field(default=[], max_length=MAX_BUSY_LINES)
    batch_sizes: tuple[Size, Size] | None = None  # in training and in evaluation
    failure: Failed | None = None
    device_lost: bool = False  # CUDA fails every call after a bad index, until the process ends


class StepProfile(BaseModel):
    """The time that each part of a training step takes, in seconds.

    It is not a message: `kit debug --profile` makes it in the user's own process.
    """

    phases: dict[str, float]
    lines: list[tuple[str, int, float]]  # file, line, seconds; the slowest first
    operators: dict[str, float]
    waits: list[tuple[str, int, float]]  # file, line, and how often a step waits there
    waits_measured: bool  # true on a GPU. Otherwise the waits are predicted from the calls


JudgeMessage = Setup | Start | StartFrom | Resume | Adapt | Ask | Probe
RunnerMessage = (
    Ready
    | Position
    | TrainingUpdate
    | Pause
    | Note
    | Trained
    | Blob
    | Traced
    | Fit
    | Failed
    | ProbeResult
)
JUDGE_MESSAGES: TypeAdapter[JudgeMessage] = TypeAdapter(
    Annotated[JudgeMessage, Field(discriminator="kind")]
)
RUNNER_MESSAGES: TypeAdapter[RunnerMessage] = TypeAdapter(
    Annotated[RunnerMessage, Field(discriminator="kind")]
)


class OversizedError(ValueError):
    """A frame announced a larger blob than its reader allows. None of it was read."""


def write(pipe: IO[bytes], message: Message, *blob: bytes | memoryview) -> None:
    """Writes one frame. The blob may be given in pieces, which saves joining a large one."""
    text = message.model_dump_json().encode()
    pipe.write(_LENGTHS.pack(len(text), sum(map(len, blob))) + text)
    pipe.writelines(blob)
    pipe.flush()


def read[M](pipe: IO[bytes], kinds: TypeAdapter[M], max_blob: int) -> tuple[M, bytes]:
    """Reads one frame.

    Raises EOFError if the pipe is closed, and ValueError if the frame is malformed.
    """

    def exactly(size: int) -> bytes:
        data = pipe.read(size)
        if len(data) < size:
            raise EOFError
        return data

    text_size, blob_size = _LENGTHS.unpack(exactly(_LENGTHS.size))
    if text_size > MAX_MESSAGE_BYTES:
        raise ValueError("the message is too long")
    message = kinds.validate_json(exactly(text_size), strict=True)
    if blob_size > max_blob:
        raise OversizedError(f"{blob_size:,} bytes were sent where {max_blob:,} are allowed")
    return message, exactly(blob_size)
