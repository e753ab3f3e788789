"""Makes a dataset from its recipe and a key."""

from collections.abc import Callable, Iterator
from itertools import islice, starmap

from kit.data.dataset import Dataset, Info
from kit.data.encoding import VOCAB_SIZE, Disguise, to_tokens
from kit.data.laws import Law, fill_ranges
from kit.data.recipe import RecurrenceRecipe, TaskRecipe, amount
from kit.data.recurrence import Recurrence
from kit.data.stream import Stream
from kit.data.tasks import TASKS, Below, Task
from kit.errors import UsageError
from kit.rows import CHUNK_ROWS, Rows

MAX_LAWS = 20
_MAX_MISSES = 2000  # give up after drawing this many used prompts in a row


def generate(
    name: str, recipe: RecurrenceRecipe | TaskRecipe, key: str, on_progress: Callable[[float], None]
) -> Dataset:
    """Builds the dataset that a recipe and a key define.

    Not every law has enough deep moduli or fresh x, so if the recipe's law has ranges, several laws
    are drawn and tried in turn.
    """
    stream = Stream(key)
    info = Info(vocab_size=VOCAB_SIZE, max_seq_len=1, tier=recipe.tier, max_steps=recipe.max_steps)
    if recipe.disguise:
        info.disguise = Disguise.draw(stream.child("disguise"))
    if isinstance(recipe, TaskRecipe):
        info.task, info.vocab_size, laws = recipe.task, TASKS[recipe.task].vocab_size, [info.law]
    else:
        below = stream.child("law").below()
        laws = list(dict.fromkeys(fill_ranges(recipe.law, below) for _ in range(MAX_LAWS)))
    for law in laws:
        info.law = law
        try:
            splits = _splits(recipe, info, stream, on_progress)
        except UsageError as error:
            reason = str(error)
        else:
            info.max_seq_len = max(rows.prompts.width for rows in splits.values())
            return Dataset(name, info, splits)
    tried = f" under any of {len(laws)} drawn laws" if laws[1:] else ""
    raise UsageError(f"{name} cannot be made{tried}: {reason}")


def _splits(
    recipe: RecurrenceRecipe | TaskRecipe,
    info: Info,
    stream: Stream,
    on_progress: Callable[[float], None],
) -> dict[str, Rows]:
    if isinstance(recipe, TaskRecipe):
        chunks, total = _task_rows(recipe, info.disguise, stream), recipe.rows
    else:
        recurrence = Recurrence(recipe, Law.parse(info.law), info.disguise, stream)
        chunks, total = recurrence.rows(), recurrence.total
        del recurrence  # its pools go with the last chunk, before the chunks are joined
    parts: dict[str, list[Rows]] = {split: [] for split in recipe.splits}
    done = 0
    for split, rows in chunks:
        parts.setdefault(split, []).append(rows)
        on_progress((done := done + len(rows)) / total)
    return {split: Rows.join(parts.pop(split)) for split in list(parts) if parts[split]}


def _task_rows(
    recipe: TaskRecipe, disguise: Disguise, stream: Stream
) -> Iterator[tuple[str, Rows]]:
    """Yields a task's rows in chunks, each with the name of its split.

    Scored prompts are distinct and never trained on. Training prompts may repeat, so that a size
    with few problems weighs as much as any other.
    """
    task, scored = TASKS[recipe.task], set[str]()
    for name in sorted(recipe.splits, key=lambda name: (name == "train", name)):
        split = recipe.splits[name]
        for index, size in enumerate(split.sizes):
            below = stream.child("split", name, index, size).below()
            examples = _examples(task, size, below, scored, name)
            wanted: Iterator[tuple[str, str]] = islice(examples, amount(split.rows, index))
            if recipe.disguise:
                wanted = starmap(disguise.rewrite, wanted)
            while chunk := list(islice(wanted, CHUNK_ROWS)):
                yield name, _checked(task, Rows(*map(to_tokens, zip(*chunk, strict=True))))


def _checked(task: Task, rows: Rows) -> Rows:
    if max(rows.prompts.ids.max(), rows.answers.ids.max()) >= task.vocab_size:
        raise UsageError(f"{type(task).__name__} wrote a character outside its vocabulary")
    if (rows.answers.lengths >= rows.prompts.lengths).any():
        raise UsageError(f"{type(task).__name__} wrote an answer as long as its prompt")
    return rows


def _examples(
    task: Task, size: int, below: Below, scored: set[str], split: str
) -> Iterator[tuple[str, str]]:
    misses = 0
    while misses < _MAX_MISSES:
        prompt, answer = task.encode(task.sample(size, below))
        misses = misses + 1 if prompt in scored else 0
        if not misses:
            if split != "train":
                scored.add(prompt)
            yield prompt, answer
    raise UsageError(f"splits.{split}: size {size} has too few problems for the scored rows")
