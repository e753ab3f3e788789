"""What the server stores. Any change here needs a migration in `migrations/versions`.

A submission is an upload, and a run is one trip of it through the queue. Organisers can order more
runs, but exactly one `stands`. No row is ever deleted, except a receipt.
"""

from datetime import UTC, datetime
from typing import Any, ClassVar, Literal
from uuid import uuid4

from sqlalchemy import JSON, DateTime, Dialect, Double, ForeignKey, Index, MetaData, String, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship
from sqlalchemy.types import TypeDecorator

Origin = Literal["invited", "open", "github"]
Status = Literal["active", "scored", "rejected", "failed", "cancelled"]
Review = Literal["none", "pending", "approved", "disqualified"]
Kind = Literal["first", "regrade", "recheck"]
Stage = Literal["check", "grade"]
State = Literal["queued", "running", "done"]
Json = dict[str, Any]


def now() -> datetime:
    return datetime.now(UTC)


def _uuid() -> str:
    return str(uuid4())


class Utc(TypeDecorator[datetime]):
    """SQLite would drop an offset without converting."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Words(TypeDecorator[str]):
    """PostgreSQL refuses a NUL, even in something to search for."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        datetime: Utc,
        float: Double,
        Json: JSON(none_as_null=True),
        **dict.fromkeys((str, Origin, Status, Review, Kind, Stage, State), Words),
    }


class Contest(Base):
    """One row."""

    __tablename__ = "contest"
    id: Mapped[int] = mapped_column(primary_key=True)
    revision: Mapped[str]  # changes whenever the board may have
    name: Mapped[str] = mapped_column(default="")  # `details` explains these three
    contact: Mapped[str] = mapped_column(default="")
    install: Mapped[str] = mapped_column(default="")


class User(Base):
    __tablename__ = "users"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    folded_name: Mapped[str] = mapped_column(unique=True)
    skeleton: Mapped[str] = mapped_column(index=True)  # shared by names that look alike
    organiser: Mapped[bool] = mapped_column(default=False)
    banned: Mapped[bool] = mapped_column(default=False)
    ban_reason: Mapped[str] = mapped_column(default="")  # shown to its owner
    key_hash: Mapped[str] = mapped_column(unique=True)
    key_prefix: Mapped[str]
    sign_outs: Mapped[int] = mapped_column(default=0)  # each ends every earlier web session
    origin: Mapped[Origin]
    github_id: Mapped[str | None] = mapped_column(unique=True)
    github_login: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Season(Base):
    """The current one is the latest that has not been undone."""

    __tablename__ = "seasons"
    id: Mapped[int] = mapped_column(primary_key=True)
    reason: Mapped[str]
    hard_key: Mapped[str]
    tiers: Mapped[Json]  # by name: `seconds` and `daily`
    gpu: Mapped[str] = mapped_column(default="")  # the model that its runs must have, if any
    opens_at: Mapped[datetime | None]
    closes_at: Mapped[datetime | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    undone_at: Mapped[datetime | None]


class Recipe(Base):
    """A season's own copy, so that upgrading the kit cannot change its data."""

    __tablename__ = "recipes"
    __table_args__ = (Index(None, "season_id", "name", unique=True),)
    id: Mapped[int] = mapped_column(primary_key=True)
    season_id: Mapped[int] = mapped_column(ForeignKey("seasons.id"))
    name: Mapped[str]
    tier: Mapped[str]
    content: Mapped[Json]


class Source(Base):
    __tablename__ = "sources"
    sha256: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class Submission(Base):
    """`status`, `accuracy` and `error_code` are as disclosed to the owner. Ids rise with time."""

    __tablename__ = "submissions"
    __table_args__ = (
        Index(None, "user_id", "created_at"),  # quotas
        Index(None, "user_id", "season_id", "tier", "accuracy"),  # an entrant's best
        Index(None, "season_id", "tier", "id", "accuracy"),  # the best over time
    )
    id: Mapped[int] = mapped_column(primary_key=True)
    uuid: Mapped[str] = mapped_column(unique=True, default=_uuid)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    season_id: Mapped[int] = mapped_column(ForeignKey("seasons.id"))
    carried_from: Mapped[int | None] = mapped_column(ForeignKey("submissions.id"))
    sha256: Mapped[str] = mapped_column(ForeignKey("sources.sha256"))
    filename: Mapped[str]
    label: Mapped[str]
    tier: Mapped[str]
    dataset: Mapped[str]
    seconds: Mapped[float]
    charged: Mapped[bool]  # whether it cost an attempt. `quotas` explains the next two
    spare: Mapped[bool] = mapped_column(default=False)  # that attempt was a spare one
    refunded_in: Mapped[int | None]  # the season in which its refund can be spent
    forced: Mapped[bool] = mapped_column(default=False)  # grade it even if a timeout is predicted
    status: Mapped[Status] = mapped_column(default="active", index=True)
    accuracy: Mapped[float | None]
    error_code: Mapped[str | None]
    review: Mapped[Review] = mapped_column(default="none", index=True)
    review_reason: Mapped[str] = mapped_column(default="")
    created_at: Mapped[datetime] = mapped_column(default=now)

    user: Mapped[User] = relationship()
    source: Mapped[Source] = relationship()
    runs: Mapped[list["Run"]] = relationship(back_populates="submission", order_by="Run.id")
    run: Mapped["Run"] = relationship(
        primaryjoin="and_(Run.submission_id == Submission.id, Run.stands)", viewonly=True
    )


class Run(Base):
    """Holds whole results: only `views` may show one."""

    __tablename__ = "runs"
    __table_args__ = (
        Index(None, "state", "turn"),
        Index(
            "ix_runs_one_stands",
            "submission_id",
            unique=True,
            sqlite_where=text("stands"),
            postgresql_where=text("stands"),
        ),
    )
    id: Mapped[int] = mapped_column(primary_key=True)
    uuid: Mapped[str] = mapped_column(default=_uuid)
    submission_id: Mapped[int] = mapped_column(ForeignKey("submissions.id"), index=True)
    kind: Mapped[Kind] = mapped_column(default="first")
    stands: Mapped[bool] = mapped_column(default=True)
    no_checks: Mapped[bool] = mapped_column(default=False)
    approved: Mapped[bool] = mapped_column(default=False)  # an organiser accepted its findings
    stage: Mapped[Stage] = mapped_column(default="check")
    state: Mapped[State] = mapped_column(default="queued")
    lane: Mapped[str] = mapped_column(default="")
    turn: Mapped[float] = mapped_column(default=0.0)
    claim: Mapped[str | None]  # only the holder of this may report
    beats: Mapped[int] = mapped_column(default=0)  # rises for as long as that holder lives
    deaths: Mapped[int] = mapped_column(default=0)  # of graders that had it
    created_at: Mapped[datetime] = mapped_column(default=now)
    claimed_at: Mapped[datetime | None]  # when a slot last took it
    started_at: Mapped[datetime | None]  # when grading did, after the checks
    finished_at: Mapped[datetime | None]
    fault: Mapped[str | None]  # why it ended with no report
    progress: Mapped[Json | None] = mapped_column(deferred=True, deferred_group="reports")
    checked: Mapped[Json | None] = mapped_column(deferred=True, deferred_group="reports")
    result: Mapped[Json | None] = mapped_column(deferred=True, deferred_group="reports")

    submission: Mapped[Submission] = relationship(back_populates="runs")

    @property
    def overrules(self) -> bool:
        """Whether an organiser ordered it with no checks, and it was not cancelled or lost."""
        return self.no_checks and not self.fault and not self.checked


class SeenGpu(Base):
    """A kind of GPU that a server can grade on. The name is empty for a CPU or an unnamed GPU."""

    __tablename__ = "gpus"
    name: Mapped[str] = mapped_column(primary_key=True)
    on_ray: Mapped[bool]
    seen_at: Mapped[datetime]


class Credit(Base):
    """Public thanks for reporting a loophole."""

    __tablename__ = "credits"
    id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    text: Mapped[str]
    withdrawn: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[datetime] = mapped_column(default=now)

    user: Mapped[User] = relationship()


class Receipt(Base):
    """What came of a web form, encrypted under a secret that only its sender has."""

    __tablename__ = "receipts"
    digest: Mapped[str] = mapped_column(primary_key=True)  # of that secret
    content: Mapped[bytes | None]  # None while the form is being acted on
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)


class AuditEntry(Base):
    """Triggers refuse to change or delete one."""

    __tablename__ = "audit"
    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=now)
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str]
    detail: Mapped[str]
