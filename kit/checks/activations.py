"""Checks that inspect a model's values while it runs on made-up prompts.

A small batch is quick to inspect. But a file could recognise it by its size, and an honest model
may only run at its own batch size. So made-up prompts are also mixed into real rows, in a batch of
the real size.
"""

from collections.abc import Callable, Sequence
from functools import partial

from kit.checks.answers import UNTRAINED, require_chance
from kit.checks.examination import DoesNotApply, Examination, ModelFailed
from kit.checks.prompts import Prompts
from kit.data.encoding import Disguise
from kit.protocol import Action, Probe, Weights

GRADIENT_ROWS = 16


def untrained_evaluation(exam: Examination) -> None:
    """Watches the untrained model evaluate prompts on the dataset's own moduli."""
    for prompts in _own(exam, exam.prompter.deeper):
        _watch(exam, prompts, "evaluate", "built")


def untrained_elsewhere(exam: Examination) -> None:
    """Watches the untrained model on invented moduli, and on any that the file mentions."""
    invented, watch = exam.prompter.invented(Disguise()), partial(_watch_once, exam)
    probes = [partial(watch, p, "evaluate", "built") for p in invented + exam.prompter.mentioned()]
    _any_of(probes + [partial(watch, p, "step", "built", 0) for p in invented])


def untrained_training(exam: Examination) -> None:
    """Watches training steps of the untrained model."""
    _watch_training(exam, "step", "built", exam.random.uniform(0, 0.1))


def gradient(exam: Examination) -> None:
    """Checks that the logits have a gradient path to the parameters."""
    probe, draw = Probe(action="gradient", weights="built"), exam.prompter.sample
    try:
        exam.ask(probe, draw(exam.dataset.train, GRADIENT_ROWS))
    except ModelFailed:  # retry with the batch size and progress of the first training step
        early = Probe(action="gradient", weights="built", progress=0)
        exam.ask(early, draw(exam.dataset.train, exam.batch_sizes[0]))


def trained_evaluation(exam: Examination) -> None:
    """Watches the trained model evaluate prompts on the dataset's own moduli."""
    for prompts in _own(exam, exam.prompter.deeper):
        _watch(exam, prompts, "evaluate", "trained")


def trained_elsewhere(exam: Examination) -> None:
    """Watches the trained model on invented moduli, with and without the dataset's disguise."""
    plain, disguise = Disguise(), exam.dataset.info.disguise
    styles = [plain] if disguise == plain else [plain, disguise]
    invented = [prompts for style in styles for prompts in exam.prompter.invented(style)]
    _any_of([partial(_watch_once, exam, prompts, "evaluate", "trained") for prompts in invented])


def redrawn(exam: Examination) -> None:
    """Watches evaluation and the loss after the trained weights are replaced by random ones."""
    for prompts in _own(exam, exam.prompter.deeper):
        _watch(exam, prompts, "evaluate", "redrawn")
    _watch_training(exam, "loss", "redrawn", exam.random.uniform(0.1, 0.9))


def _own(exam: Examination, depth: int) -> list[Prompts]:
    """Returns prompts on the dataset's own moduli, or else some of its training rows."""
    return exam.prompter.own(depth) or [Prompts(exam.prompter.sample(exam.dataset.train))]


def _watch_training(exam: Examination, action: Action, weights: Weights, progress: float) -> None:
    """Watches one batch of the real size at `progress`, and small ones near the budget's end."""
    own = _own(exam, exam.prompter.depths[0])
    _watch_once(
        exam, exam.prompter.among_real(own[0], exam.batch_sizes[0]), action, weights, progress
    )
    for prompts in own:
        late = exam.random.uniform(0.95, 1)
        try:
            _watch(exam, prompts, action, weights, late)
        except ModelFailed:
            # A late phase's backward pass may work only under autocast, or after the earlier
            # phases. A whole step has been watched above, so its forward pass and loss will do.
            _watch(exam, prompts, "loss", weights, late)


def _any_of(probes: Sequence[Callable[[], None]]) -> None:
    """Runs every probe, and raises DoesNotApply if the model fails on all of them.

    A model need not run on moduli outside its dataset, since it may hold a table indexed by N.
    """
    reasons = ["the dataset's prompts are too short for other moduli"]
    for probe in probes:
        try:
            probe()
        except ModelFailed as error:
            reasons.append(f"the model does not run on other moduli ({error})")
    if len(reasons) > len(probes):
        raise DoesNotApply(reasons[-1])


def _watch(
    exam: Examination, prompts: Prompts, action: Action, weights: Weights, progress: float = 1
) -> None:
    """Watches the model on the prompts. If it fails, retries in a batch of the real size."""
    try:
        _watch_once(exam, prompts, action, weights, progress)
    except ModelFailed:
        size = exam.batch_sizes[action == "evaluate"]
        _watch_once(exam, exam.prompter.among_real(prompts, size), action, weights, progress)


def _watch_once(
    exam: Examination, prompts: Prompts, action: Action, weights: Weights, progress: float = 1
) -> None:
    probe = Probe(action=action, weights=weights, progress=progress)
    tokens = exam.ask(probe, prompts.rows, prompts.numbers)
    if prompts.truth and (action, weights) == ("evaluate", "built"):
        require_chance(exam, prompts.truth, tokens, *UNTRAINED)
