"""Runs whose rows are right where a test says, recorded in the real ledger without a sandbox."""

from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np
from typer.testing import CliRunner

from kit import lab
from kit.cli.app import app
from kit.judge.job import Job
from kit.judge.result import Result
from kit.judge.score import score
from kit.lab.recording import Plan, record
from kit.lab.records import DatasetLocation, History
from kit.lab.trials import Trial, TrialOutcome, machine

LOOPER = Path(__file__).with_name("looper.py")
QUICK = {"steps": 3, "no_checks": True, "device": "cpu", "threads": 1}
dataset = cache(lab.dataset)


def cli(*words):
    return CliRunner().invoke(
        app, list(map(str, words)), catch_exceptions=False, env={"COLUMNS": "200"}
    )


def plan(source=b"X = 1\n", seed=74, name="easy", **names):
    job = Job(source=source, dataset=dataset(name), steps=5, seed=seed)
    return Plan(
        trial=Trial(job=job), place=DatasetLocation(given=name), **{"file": "model.py"} | names
    )


def outcome(trial, is_right=lambda rows: rows % 2 == 0):
    """`is_right` is given a split's row numbers."""
    data, arrays, splits = trial.job.dataset, {}, {}
    for split, rows in data.scored.items():
        right = arrays[f"{split}.right"] = is_right(np.arange(len(rows)))
        given = arrays[f"{split}.predicted"] = (rows.answers.ids * right[:, None]).astype(np.int16)
        everywhere = np.zeros(rows.prompts.ids.shape, np.int16)
        places, mask = rows.answer_positions(), rows.answers.mask()
        everywhere[mask.nonzero()[0], places[mask]] = given[mask]
        splits[split] = score(rows, everywhere, [7])
    result = Result(
        status="scored",
        accuracy=fmean(split.accuracy for split in splits.values()),
        constant=0.01,
        splits=splits,
        isolation="none",
        dataset=data.name,
        dataset_digest=data.digest,
        source_sha256="",
        seed=trial.job.seed,
        budget_seconds=None,
    )
    return TrialOutcome(result, machine(), History(curve=[(5, 1, 2)], splits=list(splits)), arrays)


def made_up(is_right=lambda rows: rows % 2 == 0, **options):
    return record(plan(**options), lambda trial: outcome(trial, is_right))
