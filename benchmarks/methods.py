"""Each method beside its ablation, at equal steps. docs/methods.md says what the tables show."""

from collections import defaultdict
from statistics import fmean

from benchmarks.bench import Arm, Bench, Constants, Table, accuracies, result, spread
from kit.data.tasks import TASKS, boards
from kit.lab import Run

LENGTHS = "test", "half_again", "twice"
SAMPLES = 20


def looped(bench: Bench) -> Table:
    deeper = {"LAYERS": 2, "ROWS_PER_STEP": 32}
    slower = {"LAYERS": 2, "ROWS_PER_STEP": 48, "CURRICULUM": 0.6}
    tasks: dict[str, tuple[int, int, Constants]] = {  # the steps, and the most loops in training
        "parity": (1500, 10, {}),
        "copy": (1500, 10, deeper),
        "binary-sum": (1200, 10, deeper),
        "addition": (2500, 6, slower),
        "multiplication": (1200, 12, deeper | {"PRODUCT": True}),
        "unique-set": (2500, 6, slower),
    }
    arms = [
        Arm("looped", task, steps, {**constants, **control})
        for task, (steps, loops, constants) in tasks.items()
        for control in ({}, {"FIXED_LOOPS": loops})
    ]
    runs, table = iter(bench.graded(*arms)), [["Task", "Loops", "n", "1.5 n", "2 n"]]
    for task, known, fixed in zip(tasks, runs, runs, strict=True):
        rules = bench.rescored(known, *({"STOP": by, "SEARCH": 30} for by in ("batch", "row")))
        names = "known T", "most confident, by batch", "most confident, by row", "fixed"
        for name, found in zip(names, [known, *rules, fixed], strict=True):
            table.append([task if found is known else "", name, *accuracies(found, *LENGTHS)])
    return table


def halting(bench: Bench) -> Table:
    arms = {
        "ACT": Arm("act", "parity", 1500),
        "PonderNet": Arm("pondernet", "parity", 1500),
        "always 8 loops": Arm("act", "parity", 1500, {"HALTING": False}),
    }
    depths = 1, 2, 4, 6, 8, 10
    table = [["Halting", "Accuracy, 10", "20", "Loops, T = 1", *map(str, depths[1:]), "20"]]
    for name, runs in zip(arms, bench.graded(*arms.values()), strict=True):
        used = [fmean(_loops_used(run, depth) for run in runs) for depth in (*depths, 20)]
        table.append([name, *accuracies(runs, "test", "twice"), *(f"{u:.1f}" for u in used)])
    return table


def _loops_used(run: Run, bits: int) -> float:
    split = "train" if bits < 10 else "test" if bits == 10 else "twice"
    iterations = run.traces[split].iterations
    assert iterations is not None
    return float(iterations[run.rows[split].prompts.lengths == bits + 2].mean())


def deep_thinking(bench: Bench) -> Table:
    ablations: dict[str, Constants] = {
        "both": {},
        "no progressive loss": {"PROGRESSIVE": 0},
        "no recall": {"RECALL": False},
    }
    graded = bench.graded(*(Arm("deep_thinking", "parity", 3000, c) for c in ablations.values()))
    cells = [(split, loops) for split in ("test", "four_times") for loops in (20, 100)]
    table = [["Trained with", "10 bits, 20 loops", "100 loops", "40 bits, 20 loops", "100 loops"]]
    for name, runs in zip(ablations, graded, strict=True):
        table.append(
            [name, *(spread(run.traces[s].accuracy[n - 1] for run in runs) for s, n in cells)]
        )
    return table


def loop_cd(bench: Bench) -> Table:
    (runs,) = bench.graded(Arm("loop_cd", "unique-set-8", 700))
    table = [["Decoding", "6 loops", "3 loops"]]
    for decoding in ("plain", "logits", "hidden", "adaptive", "plausible"):
        depths = bench.rescored(runs, *({"DECODING": decoding, "TEST_LOOPS": n} for n in (6, 3)))
        table.append([decoding, *(accuracies(found, "test")[0] for found in depths)])
    return table


def gram(bench: Bench) -> Table:
    trm, runs = bench.graded(Arm("trm", "queens", 4000), Arm("gram", "queens", 4000))
    draws = [runs, *(bench.rescored(runs, {}, draw=draw)[0] for draw in range(1, SAMPLES))]
    vote, value = bench.rescored(
        runs, *({"SAMPLES": SAMPLES, "CHOICE": choice} for choice in ("vote", "value"))
    )
    many = spread(_coverage(list(seed)) for seed in zip(*draws, strict=True))
    (unhalted,) = bench.rescored(trm, {"HALTING": False})
    rows = [
        ("TRM, halting", trm, spread(_coverage([run]) for run in trm)),
        ("TRM", unhalted, spread(_coverage([run]) for run in unhalted)),
        ("GRAM, 1 sample", runs, spread(_coverage([run]) for run in runs)),
        (f"GRAM, {SAMPLES} samples, vote", vote, many),
        (f"GRAM, {SAMPLES} samples, value head", value, many),
    ]
    body = [[name, *accuracies(found, "test"), covered] for name, found, covered in rows]
    return [["Model", "Accuracy", "Coverage"], *body]


def _coverage(draws: list[Run]) -> float:
    """The share of a board's completions that some draw found, averaged over the boards."""
    found = defaultdict(set)
    for draw in draws:
        for prompt, _, given in draw.rows["test"].texts():
            found[prompt].add(given)
    judge = TASKS["queens"].judge
    return fmean(
        fmean(board in given for board in boards() if judge(prompt, "", board))
        for prompt, given in found.items()
    )


def rest(bench: Bench) -> Table:
    losses = "CAUSALITY", "MINIMALITY", "SEPARABILITY", "STABILITY"
    arms = [
        Arm("rest", "e1", 2000, {other: 0 for other in losses if other != loss})
        for loss in ("", *losses)
    ]
    table = [["Loss", "`test`", "`ood`, T = 6", "Collapse"]]
    for loss, runs in zip(("answer alone", *losses), bench.graded(*arms), strict=True):
        collapse = spread((run.traces["train"].measures["collapse"] for run in runs), 1, 2)
        table.append([loss.lower(), *accuracies(runs, "test", "ood"), collapse])
    return table


def one_layer(bench: Bench) -> Table:
    names = "transformer", "third_order", "muon", "sam"
    graded = bench.graded(*(Arm(name, "multiply", 2000, {"LAYERS": 1}) for name in names))
    table = [["Baseline", "Training rows", "`test`", "Last loss"]]
    for name, runs in zip(names, graded, strict=True):
        loss = spread((result(run).final_loss or 0 for run in runs), 1, 2)
        table.append([f"`{name}`", *accuracies(runs, "train", "test"), loss])
    return table


EXPERIMENTS = looped, halting, deep_thinking, loop_cd, gram, rest, one_layer
