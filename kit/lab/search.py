"""Asks Optuna which settings a sweep should try next.

The study is kept only in memory. A resumed search enqueues the earlier settings again, and their
results are read from the ledger.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from kit.errors import needs_extra
from kit.lab.constants import literal
from kit.lab.ranges import Range

with needs_extra("research"):
    import optuna
    from optuna import distributions, samplers
    from optuna.trial import TrialState

Setting = dict[str, object]
Space = Mapping[str, Range | Mapping[str, object]]  # a list's values are keyed by their source text
# After REPEATS duplicate settings it samples at random, and after MOST_REPEATS it gives up.
REPEATS, MOST_REPEATS = 5, 300


class Search:
    def __init__(self, space: Space, trials: int, seed: int, earlier: Sequence[Setting]) -> None:
        self.space, self.left = space, trials
        self.axes = {name: _distribution(axis) for name, axis in space.items()}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # Optuna warns that an option is experimental.
        with warnings.catch_warnings(action="ignore"):
            self.guided = samplers.TPESampler(
                seed=seed, n_startup_trials=min(10, max(3, trials // 3)), constant_liar=True
            )
        self.random = samplers.RandomSampler((seed + 1) % 2**32)
        self.study = optuna.create_study(direction="maximize", sampler=self.guided)
        self.asked: dict[str, optuna.Trial] = {}
        for setting in earlier[:trials]:
            self.study.enqueue_trial(
                {n: v if isinstance(space[n], Range) else literal(n, v) for n, v in setting.items()}
            )

    def ask(self, count: int) -> list[Setting]:
        """Returns up to `count` new settings, until the trials or the space are used up."""
        found: list[Setting] = []
        while self.left and len(found) < count:
            setting = self._new_setting()
            self.left = self.left - 1 if setting else 0
            found += [setting] if setting else []
        return found

    def tell(self, setting: Setting, merit: float | None, stopped_at: Sequence[float]) -> None:
        """Reports a setting's merit. None means that it failed, which counts as the worst merit.

        `stopped_at` is the curve of a trial that was stopped early, and is otherwise empty.
        """
        trial = self.asked[_key(setting)]
        for number, value in enumerate(stopped_at):
            trial.report(value, number)
        if stopped_at:
            self.study.tell(trial, state=TrialState.PRUNED)
        else:
            self.study.tell(trial, float("-inf") if merit is None else merit)

    def _new_setting(self) -> Setting | None:
        for repeats in range(MOST_REPEATS):
            self.study.sampler = self.guided if repeats < REPEATS else self.random
            drawn = (trial := self.study.ask(self.axes)).params
            setting: Setting = {
                name: axis.tidy(drawn[name]) if isinstance(axis, Range) else axis[drawn[name]]
                for name, axis in self.space.items()
            }
            if self.asked.setdefault(_key(setting), trial) is trial:
                return setting
            self.study.tell(trial, state=TrialState.FAIL)  # which the sampler ignores
        return None


def _key(setting: Setting) -> str:
    return repr([literal(name, value) for name, value in setting.items()])


def _distribution(axis: Range | Mapping[str, object]) -> Any:
    if not isinstance(axis, Range):
        return distributions.CategoricalDistribution(list(axis))
    with warnings.catch_warnings(action="ignore"):  # Optuna warns if the last step misses `high`
        if axis.whole:
            low, high, step = int(axis.low), int(axis.high), int(axis.step or 1)
            return distributions.IntDistribution(low, high, axis.log, step)
        return distributions.FloatDistribution(axis.low, axis.high, axis.log, axis.step)
