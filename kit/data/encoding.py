"""Text to tokens. A prompt is `N digits X digits T digits`, most significant digit first."""

import numpy as np

from kit.rows import Tokens

# A character's place is its token: PAD, BOS, N, X, T, ANS, EOS, then the digits.
ALPHABET = "\0^NXT=$0123456789"
VOCAB_SIZE = len(ALPHABET)
_TOKEN_OF = np.zeros(256, np.uint8)
_TOKEN_OF[list(ALPHABET.encode())] = range(VOCAB_SIZE)


def encode(texts: list[str]) -> Tokens:
    characters = np.array(texts, dtype="S").view(np.uint8).reshape(len(texts), -1)
    return Tokens(_TOKEN_OF[characters], np.count_nonzero(characters, axis=1).astype(np.int16))
