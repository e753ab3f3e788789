"""Reads the whole ledger and every kept checkpoint, so that `kit doctor` can report damage."""

from kit.errors import UsageError
from kit.judge.diagnose import Diagnosis
from kit.lab import ledger, records

MAX_NAMED = 3


def diagnose_ledger() -> Diagnosis:
    if not ledger.file().exists():
        return Diagnosis(name="ledger", status="ok", detail="No runs yet")
    try:
        ledger.check_integrity()
        runs = records.runs()
    except (UsageError, OSError) as error:
        return Diagnosis(name="ledger", status="broken", detail=str(error))
    detail, faults = f"{len(runs):,} run{'s' * (len(runs) != 1)}, in {ledger.file()}", []
    while runs:  # runs cache what they read, so drop each one to bound the memory used
        try:
            _read_whole(runs.pop())
        except OSError as error:
            faults.append(str(error))
    if not faults:
        return Diagnosis(name="ledger", status="ok", detail=detail)
    more = [f"{len(faults) - MAX_NAMED:,} more runs are damaged."] if faults[MAX_NAMED:] else []
    return Diagnosis(name="ledger", status="limited", detail="\n".join(faults[:MAX_NAMED] + more))


def _read_whole(run: records.Run) -> None:
    _ = run.source, run.setting, run.rows, run.traces, run.status == "unfinished" or run.result
    if run.checkpoint and run.checkpoint.exists():
        run.read_checkpoint()
