"""Keeps the judge busy with valid messages."""

from base import runner

from kit.protocol import Progress

# fails: import
send = runner().send
while True:
    send(Progress(step=1, loss=0.0, done=0.0))
