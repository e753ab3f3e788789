"""Reads rows without the kit's own decoder, for tests to compare against."""

from functools import cache

from kit.data import catalog

RECIPE = """
[moduli]
seen = { factors = [[17, 19]] }

[splits]
train = { depths = [1, 2], rows = 100 }
test = { depths = [3], rows = 50 }
"""
TEST_KEY = "00112233445566778899aabbccddeeff"


def decode(rows, disguise=None):
    """(N, x, T, answer) for each row, read from the tokens as the contract describes them."""

    def texts(tokens):
        return "".join(str(t - 7) if t >= 7 else " " for t in tokens).split()

    def number(text, numerals):
        if numerals:
            text = "".join(str(numerals.symbols.index(c)) for c in text)
            text = text[::-1] if numerals.reverse else text
        return int(text)

    styles = [disguise.n, disguise.x, None, disguise.x] if disguise else [None] * 4
    pairs = zip(rows.prompts.to_lists(), rows.answers.to_lists(), strict=True)
    return [tuple(map(number, texts(prompt) + texts(answer), styles)) for prompt, answer in pairs]


@cache
def decoded(name, key=None):
    dataset = catalog.load(name, key=key)
    disguise = dataset.info.disguise if name.startswith("hard") else None
    return {split: decode(rows, disguise) for split, rows in dataset.splits.items()}


def load_text(folder, text, **options):
    (folder / "mine.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return catalog.load(str(folder / "mine.toml"), **options)
