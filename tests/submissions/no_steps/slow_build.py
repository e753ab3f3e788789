"""Spends the whole budget, but not the grace, before its first step."""

import time

from base import optimise, submit


def slowly(model, spec):
    # fails: train
    while spec.progress() < 1:
        time.sleep(0.01)
    return optimise(model, spec)


SUBMISSION = submit(optimizer=slowly)
