"""Whether a file can be a submission at all. Nothing is parsed or executed."""

from importlib.util import decode_source

MAX_SOURCE_BYTES = 256 * 1024


def source_text(source: bytes) -> str:
    """The file as Python would read it. Raises ValueError with the reason if it is unfit."""
    if len(source) > MAX_SOURCE_BYTES:
        raise ValueError(f"the file is larger than {MAX_SOURCE_BYTES // 1024} KiB")
    try:
        text = decode_source(source)
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise ValueError("the file is not UTF-8 text; save it as UTF-8") from error
    if "\0" in text:
        raise ValueError("the file holds NUL bytes; save it as UTF-8 text")
    if not text.strip():
        raise ValueError("the file is empty; `kit new` writes one to start from")
    return text
