"""Trains each model in a folder, and saves its checkpoint and the answers that rescoring gives.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/checkpoints/write.py tests/checkpoints/0.1.0

The folder `0.1.0` was written by commit c243d17, with the version of this script that was added
together with that folder. Add a folder for a new format; never rewrite one.
"""

import sys
from pathlib import Path

import safetensors.numpy

from kit.data import catalog
from kit.judge.details import RunDetails
from kit.judge.job import Job
from kit.judge.launch import Host
from kit.judge.rescore import SavedCheckpoint, rescore
from kit.judge.run import ActiveRun

if __name__ == "__main__":
    dataset, host = catalog.load("e1"), Host(isolation="bubblewrap")
    for path in Path(sys.argv[1]).glob("*.py"):
        source, details = path.read_bytes(), RunDetails(tracing=False)
        job = Job(source=source, dataset=dataset, steps=3, device="cpu", threads=1, no_checks=True)
        run = ActiveRun(job, host, lambda _: None)
        run.read()
        checkpoint = run.complete()
        saved = SavedCheckpoint(
            checkpoint=checkpoint, source=source, info=dataset.info, result=run.result, changed=[]
        )
        assert rescore(job, saved, host, lambda _: None, details).status == "scored"
        path.with_suffix(".safetensors").write_bytes(checkpoint)
        answers = {"test": details.predicted["test"]}
        safetensors.numpy.save_file(answers, path.with_suffix(".answers"))
