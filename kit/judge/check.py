"""Checks a file before it trains, with the source rules, a dry run and the probes.

The check uses only public data, so its whole result may be shown. It does not count against the
training budget.
"""

from collections.abc import Callable
from dataclasses import replace
from time import monotonic

from kit.checks.examination import Examination
from kit.checks.table import run_stage
from kit.data import catalog
from kit.findings import presented, verdict_of
from kit.judge import transfer
from kit.judge.job import Job
from kit.judge.launch import Host
from kit.judge.probes import PROBE_SECONDS, Probes
from kit.judge.result import Check, GradingError, Projection
from kit.judge.run import CANARY_ROWS, ActiveRun, retried
from kit.judge.sandbox import Event, Sandbox
from kit.rows import Rows

PRACTICE_DATASET = "hard-practice"
SHORT_RUN_SECONDS = 3
# If the canaries take longer, the CPU is saturated and a few rows are enough to time it.
SLOW_SECONDS = 0.1
MAX_DRY_RUN_SECONDS = 600  # for importing, compiling and a few steps; half that to evaluate
WARNING_SHARE = 0.8  # warn if evaluation would take over this share of its budget
RETIMING_SECONDS = 30  # the most time to spend confirming that warning on a larger batch
UNUSED_SHARE = 0.05  # warn if over this share of the training budget would go unused
# After these errors the probes still run, since they may find a broken rule behind the error.
_WORTH_PROBING = ("contract", "exception", "hidden_state", "non_finite_loss", "state_changed")
_TIMEOUTS = ("train_timeout", "eval_timeout")


def check(job: Job, host: Host, on_event: Callable[[Event], None] = lambda _: None) -> Check:
    """Checks the job's file, on practice data if its dataset is secret.

    Raises UsageError if this machine cannot run the job. Other failures are in the result.
    """
    job = job.from_scratch()
    if job.dataset.tier.secret:
        job = replace(job, dataset=catalog.load(PRACTICE_DATASET), seconds=job.train_seconds)
    found = retried(lambda: _attempt(ActiveRun(job, host, on_event)))
    if found.error and (found.error.code, found.error.phase) == ("exception", "evaluate"):
        # Evaluation may need something that training makes late, so try a whole, short run.
        short = replace(job, seconds=SHORT_RUN_SECONDS, steps=None)
        if not (again := _attempt(ActiveRun(short, host, on_event), whole=True)).error:
            return again
    return found


def _attempt(run: ActiveRun, *, whole: bool = False) -> Check:
    found = Check()
    try:
        run.read()
        found.check_seed = run.job.draw_check_seed()
        exam = Examination(run.job.dataset, run.tree, found.check_seed)
        run_stage(exam, "source")
        if verdict_of(exam.findings) != "reject":
            _run_and_probe(run, found, exam, whole)
        found.findings, found.checks = exam.findings, exam.records
    except GradingError as error:
        found.error = run.explain(error)
    found.findings = presented(found.findings, run.source_lines)
    verdict = verdict_of(found.findings)
    if verdict == "reject":
        found.status, found.verdict, found.error = "rejected", verdict, None
    elif not found.error:
        found.status, found.verdict = "passed", verdict
    else:  # the check failed, so its findings are neither cleared nor confirmed
        found.findings = []
    result = run.result
    found.parameters, found.device_name = result.parameters, result.device_name
    found.notes, found.output = result.notes + _advice(run.job, found.projection), result.output
    return found


def _run_and_probe(run: ActiveRun, found: Check, exam: Examination, whole: bool) -> None:
    """Does the dry run, or with `whole` a complete short run, and then the untrained probes."""
    found.dataset, found.isolation = run.job.dataset.name, run.host.isolation
    with run.sandbox("train") as trainer, run.sandbox("predict") as predictor:
        run.prepare_trainer(trainer)
        try:
            if whole:
                run.transfer_checkpoint(trainer, predictor, run.train(trainer)[1])
            else:
                found.projection = _dry_run(run, trainer, predictor)
        except GradingError as error:
            if error.code not in _WORTH_PROBING + _TIMEOUTS:
                raise
            found.error = run.explain(error)
    limit = min(run.allowed, PROBE_SECONDS) if found.error else None
    with Probes(run, seconds=limit) as exam.sandboxes:
        run_stage(exam, "untrained")


def _dry_run(run: ActiveRun, trainer: Sandbox, predictor: Sandbox) -> Projection:
    """Estimates a whole run from its first steps, the transfer and one evaluation batch."""
    job = run.job
    run.allowed = min(job.train_seconds, MAX_DRY_RUN_SECONDS)
    trained, checkpoint = run.train(trainer, dry_run=True)
    run.transfer_checkpoint(trainer, predictor, checkpoint)
    scored = Rows.join(list(job.dataset.scored.values()))
    slow = run.result.eval_seconds > SLOW_SECONDS and run.result.device == "cpu"
    size = min(trained.eval_batch_size, CANARY_ROWS if slow else len(scored))
    sample, rebuilding = scored.spread(size), monotonic() - run.evaluation_began
    cold, warm = (_seconds_to_answer(predictor, sample) for _ in range(2))
    planning = max(0, cold - warm) * _shapes(job, trained.eval_batch_size)
    pace = min(cold, warm) / len(sample)
    if slow and pace * len(scored) > WARNING_SHARE * job.train_seconds / 2:
        # Few rows overstate a model whose time goes by the batch, and a server acts on this figure.
        affordable = min(run.allowed / 8, RETIMING_SECONDS) / pace
        if (size := min(trained.eval_batch_size, len(scored), int(affordable))) > len(sample):
            pace = min(pace, _seconds_to_answer(predictor, scored.spread(size)) / size)

    left = max(0, job.train_seconds - run.result.train_seconds)
    possible = trained.steps + int(left / trained.step_seconds)
    steps = min(filter(None, (possible, trained.max_steps, job.dataset.info.max_steps)), default=0)
    return Projection(
        steps=job.steps or steps,
        unused_seconds=0 if job.steps else (possible - steps) * trained.step_seconds,
        eval_seconds=rebuilding + planning + pace * len(scored),
        eval_budget_seconds=None if job.steps else job.train_seconds / 2,
    )


def _seconds_to_answer(predictor: Sandbox, rows: Rows) -> float:
    began = monotonic()
    transfer.tokens(predictor, rows.prompts)
    return monotonic() - began


def _shapes(job: Job, size: int) -> int:
    """Counts the shapes among the scored batches. A GPU's first batch of each shape is slow."""
    batches = (
        rows.prompts.lengths[start : start + size]
        for rows in job.dataset.scored.values()
        for start in range(0, len(rows), size)
    )
    return len({(len(lengths), lengths.max()) for lengths in batches})


def _advice(job: Job, projection: Projection | None) -> list[str]:
    if projection is None:
        return []
    notes, allowed = [], projection.eval_budget_seconds
    if projection.unused_seconds > max(1, UNUSED_SHARE * job.train_seconds):
        capped = projection.steps == job.dataset.info.max_steps
        notes.append(
            f"{'The step cap of this dataset' if capped else 'max_steps'} would leave about "
            f"{projection.unused_seconds:,.0f} s of the {job.train_seconds:,g} s unused here."
        )
    if allowed and projection.eval_seconds > WARNING_SHARE * allowed:
        notes.append(
            f"Evaluation would take about {projection.eval_seconds:,.0f} s here, and fails the run "
            f"past {allowed:,g} s. Try fewer loops or a larger eval_batch_size."
        )
    return notes
