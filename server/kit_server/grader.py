"""Connects the server to the judge: a `GradingRequest` goes in; progress and an outcome come out.

A request holds all the data that grading needs, so the grader never uses the database and
`kit.jobs` can run it on any machine.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any

from kit import paths
from kit.data import catalog
from kit.data.cache import load_or_build
from kit.data.dataset import Dataset
from kit.data.generate import generate
from kit.jobs import Lease
from kit.judge.check import check
from kit.judge.grade import grade
from kit.judge.job import Job
from kit.judge.launch import Host, close_idle
from kit.judge.progress import Progress
from kit.judge.result import Check, Result
from kit.judge.sandbox import Event

_last_submission: list[str] = []  # the id of the submission that this process last ran, if any


@dataclass(frozen=True, kw_only=True)
class GradingRequest:
    source: bytes
    dataset: str
    recipe: dict[str, Any] = field(repr=False)
    key: str | None = field(repr=False)  # None for a public dataset
    seconds: float
    check_only: bool
    checked: Check | None
    no_checks: bool
    submission: str = ""  # its id; only the stages of one submission may share a sandbox


GradingOutcome = Check | Result | str  # a str explains why there is no check or result
Engine = Callable[[GradingRequest], Generator[Progress | GradingOutcome | None, None, None]]


def bundled_recipe(name: str) -> dict[str, Any]:
    return catalog.read_recipe(catalog.bundled()[name]).model_dump(exclude_unset=True)


def self_test() -> GradingRequest:
    """Returns a request to check a baseline, which every healthy machine passes."""
    return GradingRequest(
        source=paths.baselines()["digit_step"].read_bytes(),
        dataset="easy",
        recipe=bundled_recipe("easy"),
        key=None,
        seconds=600,
        check_only=True,
        checked=None,
        no_checks=False,
    )


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def run_under(
    lease: Lease, request: GradingRequest, function: Callable[..., GradingOutcome] | None = None
) -> Generator[Progress | GradingOutcome | None, None, None]:
    """Runs a request under a lease. With `lease` bound, this function is an `Engine`.

    It yields progress or None about twice a second, and then the outcome. Closing it ends the job.
    """
    yield (yield from lease.call(function or perform, request))


def perform(
    request: GradingRequest, host: Host, on_event: Callable[[Event], None]
) -> Check | Result:
    if host.isolation == "none":
        raise RuntimeError("the server never grades without the sandbox")
    if _last_submission and not (request.submission and _last_submission == [request.submission]):
        close_idle()
    _last_submission[:] = [request.submission]
    job = Job(
        source=request.source,
        dataset=_dataset(request),
        seconds=request.seconds,
        device="cuda" if host.gpu else "cpu",  # a slot must not fall back to a slower device
        checked=request.checked,
        no_checks=request.no_checks,
    )
    return (check if request.check_only else grade)(job, host, on_event)


def _dataset(request: GradingRequest) -> Dataset:
    """Builds the request's dataset. Secret rows are made in memory and never written to disk."""
    recipe = catalog.from_table(request.recipe)
    if request.key:
        return generate(request.dataset, recipe, request.key, lambda _: None)
    return load_or_build(request.dataset, recipe, catalog.public_key(recipe), lambda _: None)
