"""Makes a dataset from its recipe and a key."""

from collections.abc import Callable, Iterator

from kit.data.dataset import Dataset, Info
from kit.data.encoding import VOCAB_SIZE
from kit.data.recipe import RecurrenceRecipe, TaskRecipe, amount
from kit.data.recurrence import Recurrence
from kit.data.stream import Stream
from kit.data.tasks import TASKS, Encoded, Task
from kit.errors import UsageError
from kit.rows import Rows, in_chunks

_MAX_MISSES = 2000  # prompts in a row that are already taken, before concluding that all are


def generate(
    name: str, recipe: RecurrenceRecipe | TaskRecipe, key: str, on_progress: Callable[[float], None]
) -> Dataset:
    parts: dict[str, list[Rows]] = {split: [] for split in recipe.splits}
    info = Info(vocab_size=VOCAB_SIZE, max_seq_len=1, tier=recipe.tier, max_steps=recipe.max_steps)
    try:
        if isinstance(recipe, TaskRecipe):
            info.task, info.vocab_size = recipe.task, TASKS[recipe.task].vocab_size
            chunks, total = _task_rows(recipe, Stream(key)), recipe.rows
        else:
            recurrence = Recurrence(recipe, Stream(key))
            info.law, info.disguise = recipe.law, recurrence.disguise
            chunks, total = recurrence.rows(), recurrence.total
            del recurrence  # its pools go with the last chunk, before the chunks are joined
        done = 0
        for split, rows in chunks:
            parts.setdefault(split, []).append(rows)
            on_progress((done := done + len(rows)) / total)
    except UsageError as error:
        raise UsageError(f"{name} cannot be made: {error}") from None
    splits = {split: Rows.join(parts.pop(split)) for split in list(parts)}
    info.max_seq_len = max(rows.prompts.width for rows in splits.values())
    return Dataset(name, info, splits)


def _task_rows(recipe: TaskRecipe, stream: Stream) -> Iterator[tuple[str, Rows]]:
    """Scored prompts are distinct and never trained on. Training ones may repeat, so that a size
    with few problems weighs as much as any other."""
    task, scored = TASKS[recipe.task], set[bytes]()
    for name in sorted(recipe.splits, key=lambda name: (name == "train", name)):
        split = recipe.splits[name]
        for index, size in enumerate(split.sizes):
            below = stream.child("split", name, index, size).below()
            wanted = amount(split.rows, index)
            examples = (_new(task, size, below, scored, name) for _ in range(wanted))
            yield from ((name, rows) for rows in in_chunks(examples))


def _new(
    task: Task, size: int, below: Callable[[int], int], scored: set[bytes], split: str
) -> Encoded:
    for _ in range(_MAX_MISSES):
        prompt, answer = task.encode(task.sample(size, below))
        if bytes(prompt) not in scored:
            if split != "train":
                scored.add(bytes(prompt))
            return prompt, answer
    raise UsageError(f"splits.{split}: size {size} has too few problems for the scored rows")
