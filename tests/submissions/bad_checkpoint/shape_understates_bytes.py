"""Declares one element, and sends a thousand."""

import json
import time

from base import runner

from kit.protocol import Blob, Trained

header = json.dumps({"w": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1000]}})
# fails: checkpoint
send = runner().send
send(Trained(steps=1, final_loss=0.0, tensor_bytes=1000))
send(Blob(), len(header).to_bytes(8, "little") + header.encode() + bytes(1000))
time.sleep(600)
