"""Prometheus metrics and structured logs. Neither holds a key, a score or anything a user typed."""

import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from time import perf_counter

import structlog
from prometheus_client import REGISTRY, Gauge, Histogram, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kit_server import queue
from kit_server.database import Database, StorageError
from kit_server.tables import Submission, SubmissionRun, now

log = logging.getLogger("kit.server")
_FIELDS = "submission tier stage ending seconds reason gpu runs method route status".split()  # noqa: SIM905

_REQUESTS = Histogram(
    "kit_request_seconds",
    "Time to answer a request.",
    ["method", "route", "status"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5),
)
_STAGES = Histogram(
    "kit_stage_seconds",
    "Time for which a check or a grading held its slot.",
    ["tier", "stage", "ending"],
    buckets=(10, 30, 120, 900, 5400),
)
holding = Gauge("kit_slots", "GPUs that this process holds.").track_inprogress


def stage_ended(about: dict[str, str], ending: str, seconds: float) -> None:
    _STAGES.labels(about["tier"], about["stage"], ending).observe(seconds)
    log.info("A stage ended", extra=about | {"ending": ending, "seconds": round(seconds, 3)})


class Requests:
    """Middleware that times each request, and logs POSTs and server errors.

    It records the route and never the path, which may contain what a user typed.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began, status = perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, noting)
        finally:
            method = scope["method"] if scope["method"] in ("GET", "POST") else "other"
            route, seconds = getattr(scope.get("route"), "path", "other"), perf_counter() - began
            _REQUESTS.labels(method, route, status).observe(seconds)
            if method == "POST" or status >= 500:
                about = {"method": method, "route": route, "status": status}
                log.info("A request", extra=about | {"seconds": round(seconds, 3)})


class _Queue(Collector):
    """Collects queue metrics. They come from the database, so every server reports the same."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        found: list[GaugeMetricFamily] = []
        with suppress(StorageError):
            found = self._read()
        yield GaugeMetricFamily("kit_database_up", "Whether it answered.", bool(found))
        yield from found

    def _read(self) -> list[GaugeMetricFamily]:
        runs = GaugeMetricFamily("kit_runs", "Unfinished runs.", labels=["state"])
        with self.database.read() as db:
            for state, count in queue.counts(db).items():
                runs.add_metric([state], count)
            oldest = db.scalar(select(func.min(SubmissionRun.created_at)).filter_by(state="queued"))
            pending = db.scalar(select(func.count()).where(Submission.review == "pending"))
        age = (now() - oldest).total_seconds() if oldest else 0
        return [
            runs,
            GaugeMetricFamily("kit_oldest_queued_seconds", "Age of the oldest waiting run.", age),
            GaugeMetricFamily("kit_review_pending", "Entries that await an organiser.", pending),
        ]


def serve_metrics(database: Database, address: str, port: int) -> int:
    """Serves the metrics on their own port, which need not be public. Returns the port."""
    REGISTRY.register(_Queue(database))
    return start_http_server(port, address)[0].server_port


def start_logging() -> None:
    """Sends logs to stderr as JSON lines or, on a terminal, as text with the same fields."""
    renderer = structlog.dev.ConsoleRenderer(
        repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[
                structlog.processors.TimeStamper("iso", key="timestamp"),
                structlog.stdlib.add_log_level,
                structlog.stdlib.ExtraAdder(_FIELDS),
                structlog.processors.format_exc_info,  # omits local variables
            ],
            processor=renderer if sys.stderr.isatty() else structlog.processors.JSONRenderer(),
        )
    )
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
