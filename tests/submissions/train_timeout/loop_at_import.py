"""Never finishes importing."""

import time

while time.sleep(0.01) is None:  # fails: import
    pass
