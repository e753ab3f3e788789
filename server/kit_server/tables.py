"""The database schema. Any change to it needs a migration in `migrations/versions`.

A submission is one upload, and a run is one attempt to check and grade it. Organisers can order
more runs, but exactly one run of each submission is current. Only receipts and stale GPU reports
are ever deleted.
"""

from datetime import UTC, datetime
from typing import Any, ClassVar, Literal
from uuid import uuid4

from sqlalchemy import JSON, DateTime, Dialect, Double, ForeignKey, Index, MetaData, String, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship
from sqlalchemy.types import TypeDecorator

SignupMethod = Literal["invited", "open", "github"]
Status = Literal["active", "scored", "rejected", "failed", "cancelled"]
Review = Literal["none", "pending", "approved", "disqualified"]
RunKind = Literal["first", "regrade", "recheck"]
Stage = Literal["check", "grade"]
RunState = Literal["queued", "running", "done"]
Json = dict[str, Any]


def now() -> datetime:
    return datetime.now(UTC)


def _uuid() -> str:
    return str(uuid4())


class Utc(TypeDecorator[datetime]):
    """A time that is stored in UTC. SQLite would otherwise drop the offset without converting."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class NulSafeString(TypeDecorator[str]):
    """A string with its NULs replaced, since PostgreSQL refuses them even in a search."""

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
        **dict.fromkeys(
            (str, SignupMethod, Status, Review, RunKind, Stage, RunState), NulSafeString
        ),
    }


class Contest(Base):
    """Contest-wide settings. The table has one row."""

    __tablename__ = "contest"
    id: Mapped[int] = mapped_column(primary_key=True)
    revision: Mapped[str]  # changes whenever the leaderboard may have changed
    name: Mapped[str] = mapped_column(default="")  # see `details` for these three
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
    sign_outs: Mapped[int] = mapped_column(default=0)  # raising it ends all earlier web sessions
    origin: Mapped[SignupMethod]
    github_id: Mapped[str | None] = mapped_column(unique=True)
    github_login: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Season(Base):
    """A period with its own leaderboard. The current season is the latest that is not undone."""

    __tablename__ = "seasons"
    id: Mapped[int] = mapped_column(primary_key=True)
    reason: Mapped[str]
    hard_key: Mapped[str]
    tiers: Mapped[Json]  # `seconds` and `daily`, by tier name
    gpu: Mapped[str] = mapped_column(default="")  # the GPU model that its runs need, if any
    opens_at: Mapped[datetime | None]
    closes_at: Mapped[datetime | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    undone_at: Mapped[datetime | None]


class Recipe(Base):
    """A season's own copy of a recipe, so that upgrading the kit cannot change its data."""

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
    """One uploaded file. Ids increase with upload time.

    `status`, `accuracy` and `error_code` hold only what the owner may see.
    """

    __tablename__ = "submissions"
    __table_args__ = (
        Index(None, "user_id", "created_at"),  # for quotas
        Index(None, "user_id", "season_id", "tier", "accuracy"),  # for an entrant's best
        Index(None, "season_id", "tier", "id", "accuracy"),  # for the best over time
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
    charged: Mapped[bool]  # whether it cost an attempt; see `quotas` for the next two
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
    runs: Mapped[list["SubmissionRun"]] = relationship(
        back_populates="submission", order_by="SubmissionRun.id"
    )
    run: Mapped["SubmissionRun"] = relationship(
        primaryjoin="and_(SubmissionRun.submission_id == Submission.id, SubmissionRun.is_current)",
        viewonly=True,
    )


class SubmissionRun(Base):
    """One attempt to check and grade a submission.

    It holds unredacted results, so show it only through `views`.
    """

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
    kind: Mapped[RunKind] = mapped_column(default="first")
    is_current: Mapped[bool] = mapped_column("stands", default=True)
    no_checks: Mapped[bool] = mapped_column(default=False)
    approved: Mapped[bool] = mapped_column(default=False)  # an organiser accepted its findings
    stage: Mapped[Stage] = mapped_column(default="check")
    state: Mapped[RunState] = mapped_column(default="queued")
    queue_class: Mapped[str] = mapped_column("lane", default="")
    virtual_finish: Mapped[float] = mapped_column("turn", default=0.0)  # see `queue`
    claim: Mapped[str | None]  # only the slot that holds this claim may report
    beats: Mapped[int] = mapped_column(default=0)  # the claim holder's heartbeat count
    deaths: Mapped[int] = mapped_column(default=0)  # how many graders died while running it
    created_at: Mapped[datetime] = mapped_column(default=now)
    claimed_at: Mapped[datetime | None]  # when a slot last took it
    started_at: Mapped[datetime | None]  # when grading started, after the checks
    finished_at: Mapped[datetime | None]
    fault: Mapped[str | None]  # why it ended without a check or result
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
    """The response to a web form, encrypted with a secret that only the form's sender has."""

    __tablename__ = "receipts"
    digest: Mapped[str] = mapped_column(primary_key=True)  # of that secret
    content: Mapped[bytes | None]  # None while the form is being processed
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)


class AuditEntry(Base):
    """One action by an organiser. Database triggers prevent changing or deleting it."""

    __tablename__ = "audit"
    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=now)
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str]
    detail: Mapped[str]
