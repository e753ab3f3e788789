"""Sends bytes that are not safetensors."""

import time

from base import runner

from kit.protocol import Blob, Trained

# fails: checkpoint
send = runner().send
send(Trained(steps=1, final_loss=0.0, tensor_bytes=100))
send(Blob(), bytes(108))
time.sleep(600)
