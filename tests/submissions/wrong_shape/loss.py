"""Returns a loss for each token."""

from base import submit

SUBMISSION = submit(training_loss=lambda logits, *_: logits.sum(-1))  # fails: train
