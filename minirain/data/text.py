"""Opening text files, and the error that every reader raises."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO


class DataError(ValueError):
    """The data cannot be used as it is. The message says where, why and what to do."""


def quote(text: object) -> str:
    """A user's text for a message: short, on one line, with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a plain or gzipped file, past any byte-order mark and with "\\n" for every line end."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        "".encode(encoding)
    except (LookupError, UnicodeError):
        raise DataError(f"{quote(encoding)} is not a known text encoding.") from None
    try:
        with opener(path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
            yield file
    except UnicodeError:
        raise DataError(
            f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding with "
            "--encoding (often cp1252 or utf-16 on Windows)."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None
