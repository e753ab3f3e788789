"""What the judge and a sandbox say to each other.

A frame is two lengths, a JSON message and a blob: source code or safetensors, never a pickle.

    judge                                   sandbox
    Setup + training rows or checkpoint  ->
                                         <- Ready          no submitted code has run yet
    Start + source                       ->                the clock starts
    StartFrom + a state_dict             ->                only for a run that starts from another
                                         <- Pause          only when validating, several times:
                                         <- Blob + checkpoint
    Resume                               ->                the clock has stood still since Pause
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
                                         <- Seen + tokens

A sandbox may send Position, Progress or Note at any time, and Failed in place of a reply.
"""

import struct
from typing import IO, Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter

from kit.findings import BusyLine, Finding

MAX_MESSAGE_BYTES = 64 * 1024
MAX_HEADER_BYTES = 2 * 2**20  # of a checkpoint: names and plain attributes, all that is not counted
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
# Faults that a sandbox may report. All are the submission's, so a lie gains it nothing.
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
# "answer" is not watched. "loss" is a step without the optimizer, which is slow to import.
# "train" is a short run that is not watched.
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
    kind: Literal["setup"] = "setup"
    device: DeviceType | None  # None: the best present
    threads: int | None
    rlimits: dict[str, int]
    seed: int
    vocab_size: int
    max_seq_len: int
    max_elements: int


class Start(Message):
    kind: Literal["start"] = "start"
    seconds: float
    exact_steps: int | None  # when set there is no clock
    max_steps: int | None
    rehearsal: bool = False  # the same run, but stopped after its first few steps
    brief: float | None = None  # the seconds to train after warming up, if not all of `seconds`
    adapt: bool = False  # an Adapt follows
    weights: bool = False  # a StartFrom follows
    metrics: bool = False  # whether `spec.log` records anything
    validations: int = 0  # it pauses once fewer than this, since the last is of the trained model


class StartFrom(Message):
    kind: Literal["start_from"] = "start_from"


class Resume(Message):
    kind: Literal["resume"] = "resume"


class Adapt(Message):
    """The checkpoint was trained by another source or under another spec."""

    kind: Literal["adapt"] = "adapt"
    trained: Setup
    changed: list[str]  # the constants in which the two sources differ


class Ask(Message):
    kind: Literal["ask"] = "ask"
    want: Literal["tokens", "logits", "trace", "fit", "weights"]


class Probe(Message):
    kind: Literal["probe"] = "probe"
    action: Action
    weights: Weights
    progress: float = 1.0  # what the budget seems to say
    moduli: list[tuple[int, int]] = []  # as factors: a list of squares modulo one is a table
    batch: int = 0  # which one "replay" watches
    seed: int = 0  # for redrawing the weights
    rebuild: bool = False  # forget whatever earlier probes did to the model


class Ready(Message):
    kind: Literal["ready"] = "ready"
    device: DeviceType
    device_name: Text
    torch_version: Text
    cuda_obstacle: Text = ""  # why torch cannot use CUDA, if it was tried


class Position(Message):
    """Where the submission is, in case the judge has to kill it."""

    kind: Literal["position"] = "position"
    phase: RunnerPhase
    line: Count | None = None


class Progress(Message):
    kind: Literal["progress"] = "progress"
    step: Count
    loss: FiniteFloat  # the mean since the last point
    done: float = Field(ge=0, le=1)
    is_point: bool = True  # of the curve. Otherwise it only shows that training goes on
    metrics: dict[Annotated[str, Field(pattern=f"^{METRIC_NAME}$")], FiniteFloat] = Field(
        default={}, max_length=MAX_METRICS
    )


class Pause(Message):
    kind: Literal["pause"] = "pause"
    step: Count
    number: Count  # of the validation that is due, from 1. A slow step may skip some


class Note(Message):
    kind: Literal["note"] = "note"
    text: Text
    unsaved: UnsavedNames = []


class Trained(Message):
    kind: Literal["trained"] = "trained"
    steps: Count
    final_loss: FiniteFloat
    tensor_bytes: Count
    unsaved: UnsavedNames = []
    # For projecting a rehearsal.
    step_seconds: FiniteFloat = Field(1.0, ge=1e-9)
    max_steps: Count | None = None
    eval_batch_size: Count = Field(1, ge=1)


class Blob(Message):
    kind: Literal["blob"] = "blob"


class Traced(Message):
    kind: Literal["traced"] = "traced"
    rows: Count  # 0: the model returns no Trace
    measures: list[Annotated[str, Field(max_length=100)]] = Field(
        default=[], max_length=MAX_MEASURES
    )


class Fit(Message):
    kind: Literal["fit"] = "fit"
    obstacle: Text = ""  # why the checkpoint cannot be scored as asked


class Failed(Message):
    kind: Literal["failed"] = "failed"
    code: RunnerCode
    message: Text
    lines: list[Count] = Field(max_length=20)  # the submission's frames, outermost first


class Seen(Message):
    kind: Literal["seen"] = "seen"
    findings: list[Finding] = []
    lines: list[Count] = []  # of the file: those whose values were judged
    busiest: list[BusyLine] = Field(default=[], max_length=MAX_BUSY_LINES)
    batch_sizes: tuple[Size, Size] | None = None  # in training and in evaluation
    failure: Failed | None = None
    device_lost: bool = False  # CUDA fails every call after a bad index, until the process ends


class Profile(BaseModel):
    """Where one training step's time goes, in seconds. It never crosses a sandbox's pipe."""

    phases: dict[str, float]
    lines: list[tuple[str, int, float]]  # file, line, seconds; the slowest first
    operators: dict[str, float]
    waits: list[tuple[str, int, float]]  # file, line, and how often a step waits there
    waits_measured: bool  # on a GPU. Otherwise they are foreseen from the calls


Order = Setup | Start | StartFrom | Resume | Adapt | Ask | Probe
Report = Ready | Position | Progress | Pause | Note | Trained | Blob | Traced | Fit | Failed | Seen
ORDERS: TypeAdapter[Order] = TypeAdapter(Annotated[Order, Field(discriminator="kind")])
REPORTS: TypeAdapter[Report] = TypeAdapter(Annotated[Report, Field(discriminator="kind")])


class OversizedError(ValueError):
    """A frame announced a larger blob than its reader allows. None of it was read."""


def write(pipe: IO[bytes], message: Message, *blob: bytes | memoryview) -> None:
    """Writes one frame. The blob may be given in pieces, which saves joining a large one."""
    text = message.model_dump_json().encode()
    pipe.write(_LENGTHS.pack(len(text), sum(map(len, blob))) + text)
    pipe.writelines(blob)
    pipe.flush()


def read[M](pipe: IO[bytes], kinds: TypeAdapter[M], max_blob: int) -> tuple[M, bytes]:
    """The next frame. Raises EOFError on a closed pipe and ValueError on anything malformed."""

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
