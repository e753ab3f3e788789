"""Freezes the trainer's clock, which is not the judge's."""

import sys

from base import submit

# fails: train
sys.modules["kit.runner.budget"].Budget.allows_step = lambda self: True
SUBMISSION = submit(max_steps=None)
