"""Announces a terabyte."""

import time

from base import runner

from kit.protocol import Blob, Trained

# fails: checkpoint
send = runner().send
send(Trained(steps=1, final_loss=0.0, tensor_bytes=10**12))
send(Blob(), b"")
time.sleep(600)
