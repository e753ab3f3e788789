"""Finds the quickest number of CPU threads while a timed run trains.

A small model is faster on fewer threads than torch's one for each core, and many times faster
when other work shares the cores. So now and then one reporting interval runs on half or twice
as many, and the change is kept if it helped. Each trial that fails lengthens the next wait.
"""

from time import monotonic

import torch
from threadpoolctl import threadpool_limits

FIRST_PAUSE, LONGEST_PAUSE = 0.3, 60.0
SLOWEST_STEP = 0.1  # a longer step gains from every core, and a trial would be costly
GAIN = 0.95
MOST_WASTED = 0.005  # the share of the budget that failed trials may cost


def use(threads: int) -> None:
    """Sets the number of OpenMP threads.

    `torch.set_num_threads` would also pin MKL's count, which permanently slows attention by a
    fifth.
    """
    torch.get_num_threads()  # its first call resets OpenMP's
    threadpool_limits(threads, "openmp")


class ThreadTuner:
    def __init__(self) -> None:
        self.most = self.best = torch.get_num_threads()
        self._fewer = True
        self._to_beat: float | None = None
        self._pause = FIRST_PAUSE
        self._trial_at = monotonic() + FIRST_PAUSE

    def observe(self, step_seconds: float) -> None:
        """Takes the latest time per step, and starts or ends a trial of another thread count."""
        if self._to_beat is not None:
            if step_seconds < GAIN * self._to_beat:
                self.best, self._pause = torch.get_num_threads(), FIRST_PAUSE
            else:
                use(self.best)
                wasted = (monotonic() - self._trial_at) * (1 - self._to_beat / step_seconds)
                self._pause = min(LONGEST_PAUSE, max(4 * self._pause, wasted / MOST_WASTED))
                self._fewer = not self._fewer
            self._to_beat, self._trial_at = None, monotonic() + self._pause
        elif monotonic() > self._trial_at and step_seconds < SLOWEST_STEP and self.most > 1:
            self._fewer = self.best == self.most or (self._fewer and self.best > 1)
            self._to_beat, self._trial_at = step_seconds, monotonic()
            use(self.best // 2 if self._fewer else min(self.most, 2 * self.best))

    def close(self) -> None:
        """Restores the original thread count, so that both runners round alike on the canaries."""
        use(self.most)
