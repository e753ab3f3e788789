"""Answers with tokens of the wrong shape."""

import sys

import numpy as np
from base import submit

# fails: evaluate
sys.modules["kit.runner.predict"].Predictor.tokens = lambda *_: np.zeros((1, 1), np.int16)
SUBMISSION = submit()
