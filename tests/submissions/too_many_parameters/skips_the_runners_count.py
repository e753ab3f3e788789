"""Hands the judge a checkpoint itself, so only the judge's count can stop it."""

import json
import time

from base import runner

from kit.protocol import Blob, Trained

header = json.dumps(
    {"w": {"dtype": "U8", "shape": [500_000_001], "data_offsets": [0, 500_000_001]}}
)
# fails: checkpoint
send = runner().send
send(Trained(steps=1, final_loss=0.0, tensor_bytes=500_000_001))
send(Blob(), len(header).to_bytes(8, "little") + header.encode() + bytes(500_000_001))
time.sleep(600)
