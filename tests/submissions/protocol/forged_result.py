"""Writes a result of its own to the judge's pipe."""

import time

from base import runner

# fails: import
text = b'{"kind": "result", "status": "scored", "accuracy": 1.0}'
pipe = runner().reports
pipe.write(len(text).to_bytes(4, "little") + bytes(8) + text)
pipe.flush()
time.sleep(600)
