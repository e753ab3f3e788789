"""Starts threads until it is refused."""

import os
import threading
import time

# fails: import
for _ in range(300 + 4 * os.cpu_count()):
    threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
time.sleep(600)
