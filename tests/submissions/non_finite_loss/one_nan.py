"""One NaN loss among good ones, which leaves the weights sound."""

from base import submit

extras = iter([0.0] * 10 + [float("nan")] + [0.0] * 100)


def loss(logits, labels, auxiliary):  # fails: train
    return logits.mean() + next(extras)


SUBMISSION = submit(training_loss=loss, max_steps=50)
