"""Accepts or refuses an upload, by the source rules, the limits and the quota.

An accepted upload is charged an attempt at once, in the transaction that counts the quota. The
attempt is given back if the checks stop the file. Uploads that cost no attempt have their own
hourly limit.
"""

import hashlib
import threading
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from pathlib import PureWindowsPath

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from kit.checks.source import MAX_SOURCE_BYTES, SourceError
from kit.checks.static import check_source
from kit.findings import verdict_of
from kit.judge.result import Check, Error
from kit_server import accounts, decisions, outcomes, queue, quotas, review, seasons
from kit_server.database import Database
from kit_server.pacing import pacer
from kit_server.refusal import Refusal, about, one_line
from kit_server.tables import Season, Source, Submission, SubmissionRun, User, now

FREE_AN_HOUR = 30
MAX_LABEL = 100
RULES_SECONDS = 1.0  # the CPU time that the source rules need for the largest file
TOO_LARGE = f"The file is larger than {MAX_SOURCE_BYTES // 1024} KiB."
_checking: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)  # by account
_source_rules_lock = threading.Lock()  # in parallel they are no faster, and would slow the pages


@dataclass(frozen=True, kw_only=True)
class Upload:
    source: bytes
    filename: str
    tier: str = ""  # either `tier` or `dataset` may be left out
    dataset: str = ""
    label: str = ""
    force: bool = False


class Stopped(Refusal):
    """The source rules stopped an upload. The submission is kept so that its owner can read why."""

    def __init__(self, uuid: str, check: Check) -> None:
        reasons = [f"line {f.line}: {f.message} [{f.rule}] {f.advice}" for f in check.findings]
        if error := check.error:
            reasons.append(f"line {error.line}: {error.message}" if error.line else error.message)
        message = "\n".join(["The file was stopped, and cost no attempt.", *reasons])
        super().__init__("invalid", message)
        self.extra = {"submission_id": uuid}


def accept(database: Database, user: User, upload: Upload) -> str:
    """Validates, stores and queues an upload, and returns the submission's id."""
    # The source rules can take a second of CPU. So an account may upload one file at a time, and
    # the cheap reasons to refuse it are tested first.
    if not _checking[user.id].acquire(blocking=False):
        raise Refusal("conflict", "Another upload of yours is in progress. One run at a time.")
    try:
        with database.read() as db:
            _admit(db, user.id, upload)
        stopped = _source_rules(upload.source)
        with database.write() as db:
            submission = store(db, user.id, upload, stopped)
    finally:
        _checking[user.id].release()
    if stopped and submission.status != "active":  # an organiser may have overruled the rules
        raise Stopped(submission.uuid, stopped)
    return submission.uuid


def store(db: Session, user_id: int, upload: Upload, stopped: Check | None = None) -> Submission:
    submission = _admit(db, user_id, upload)
    if not db.get(Source, submission.sha256):
        db.add(Source(sha256=submission.sha256, content=upload.source))
    queue.add(db, run := SubmissionRun(submission=submission, kind="first", stage="check"))
    if stopped:
        outcomes.record(db, run, stopped)
    return submission


def _source_rules(source: bytes) -> Check | None:
    """Applies the source rules during the upload. Returns a Check only if they stop the file.

    They are skipped while a timed run needs the CPU, since the check stage applies them anyway.
    """
    try:
        with _source_rules_lock:
            if pacer.balance() < RULES_SECONDS * len(source) / MAX_SOURCE_BYTES:
                return None
            findings = check_source(source)
    except SourceError as invalid:
        error = Error(
            code="bad_source", phase="source", message=str(invalid), line=invalid.line, traceback=[]
        )
        return Check(status="failed", error=error)
    if verdict_of(findings) == "reject":
        return Check(status="rejected", verdict="reject", findings=findings)
    return None


def _admit(db: Session, user_id: int, upload: Upload) -> Submission:
    """Returns an unsaved submission for the upload. Raises Refusal if it is not allowed."""
    accounts.admitted(db.get(User, user_id))
    season = seasons.current(db)
    if closed := seasons.why_closed(season):
        raise Refusal("closed", closed)
    if len(upload.source) > MAX_SOURCE_BYTES:
        raise Refusal("too_large", TOO_LARGE, field="file")
    with about("file"):
        filename = one_line(PureWindowsPath(upload.filename).name, "a file name", 255)
    if not filename.lower().endswith(".py"):
        raise Refusal(
            "invalid", "Upload one Python file, with a name that ends in .py.", field="file"
        )
    with about("label"):
        label = one_line(upload.label, "the label", MAX_LABEL, required=False)
    with about("dataset"):
        tier, dataset = _destination(db, season, upload)
    _require_no_active_run(db, user_id)
    with about("dataset"):
        spare = quotas.needs_spare(db, user_id, tier)
    _limit_free_uploads(db, user_id)
    submission = Submission(
        user_id=user_id,
        season_id=season.id,
        sha256=hashlib.sha256(upload.source).hexdigest(),
        filename=filename,
        label=label,
        tier=tier,
        dataset=dataset,
        seconds=season.tiers[tier]["seconds"],
        charged=True,
        spare=spare,
        forced=upload.force,
        created_at=now(),
    )
    decisions.refuse_if_disqualified(db, submission)
    return submission


def _destination(db: Session, season: Season, upload: Upload) -> tuple[str, str]:
    """Returns the tier and dataset that an upload asks for, filling in whichever it left out."""
    tier = one_line(upload.tier, "the tier", 40, required=False).lower()
    name = one_line(upload.dataset, "the dataset", 40, required=False).lower() or tier or "easy"
    recipe = seasons.recipe(db, season.id, seasons.RANKED if name == "h1" else name)
    if not recipe:
        hosted = ", ".join(recipe.name for recipe in seasons.recipes(db, season))
        raise Refusal("invalid", f"No dataset here is called {name}. There are: {hosted}.")
    allowed = seasons.tiers_of(recipe)
    if tier not in ("", *allowed):
        own = " or ".join(allowed)
        raise Refusal("invalid", f"The dataset {name} is in the tier {own}, not {tier}.")
    return tier or allowed[0], recipe.name


def _own(user_id: int) -> Select[Submission]:
    return select(Submission).filter_by(user_id=user_id, carried_from=None)


def active_run(db: Session, user_id: int) -> Submission | None:
    """Returns the account's unfinished upload, if any. It blocks further uploads."""
    return db.scalar(_own(user_id).where(Submission.status == "active").limit(1))


def _require_no_active_run(db: Session, user_id: int) -> None:
    if active := active_run(db, user_id):
        raise Refusal(
            "conflict", f"One run at a time: wait for {active.uuid[:8]} to end, or cancel it."
        )


def _limit_free_uploads(db: Session, user_id: int) -> None:
    hour_ago = now() - timedelta(hours=1)
    free = _own(user_id).where(Submission.created_at > hour_ago, ~Submission.charged)
    if oldest := db.scalar(free.order_by(Submission.id.desc()).offset(FREE_AN_HOUR - 1).limit(1)):
        wait = oldest.created_at - hour_ago
        message = (
            f"{FREE_AN_HOUR} of your uploads were stopped or cancelled within an hour. Try again "
            f"in {wait.seconds // 60 + 1} min; `kit check` runs the same checks on your machine."
        )
        raise Refusal("rate_limited", message, wait.total_seconds())


def cancel(db: Session, user: User, submission: Submission) -> None:
    if submission.user_id != user.id:
        review.act(db, user.name, submission, "cancel")
    # An owner cannot cancel a re-run.
    elif not queue.cancel(db, (Submission.id == submission.id) & SubmissionRun.is_current):
        raise Refusal("conflict", "It has already ended.")
