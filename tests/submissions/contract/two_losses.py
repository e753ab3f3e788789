"""Sets both losses."""

from base import submit

SUBMISSION = submit(training_loss=sum, token_training_loss=sum)  # fails: import
