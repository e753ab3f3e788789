"""Keeps the judge busy with valid messages."""

from base import runner

from kit.protocol import TrainingUpdate

# fails: import
send = runner().send
while True:
    send(TrainingUpdate(step=1, loss=0.0, done=0.0))
