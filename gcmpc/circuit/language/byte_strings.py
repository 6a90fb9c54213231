"""What users give for `Bytes`: bytes, hexadecimal text, or text."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import InputError

_HEXADECIMAL = re.compile(r"0[xX]([0-9a-fA-F]+)")


def is_string(value: object) -> bool:
    """Whether it is bytes or text, or an array that begins with either."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    if isinstance(value, np.ndarray) and value.size:
        value = value.flat[0]
    return isinstance(value, bytes | bytearray | str)


def strings(what: str, value: object, size: int | None = None) -> NDArray[Any]:
    """An array of `bytes`, all of this size or else of the longest's. Only text is padded."""
    given = np.array(_nested(value), dtype=object)
    items = [_bytes(what, item) for item in given.flat]
    size = size or max((len(data) for data, _ in items), default=1)
    for index, (data, is_text) in enumerate(items):
        if len(data) > size or (len(data) < size and not is_text):
            at = [int(i) for i in np.unravel_index(index, given.shape)] or ""
            raise InputError(
                f"{what}{at} has {len(data):,} bytes{' of text' * is_text}, "
                f"and its type is Bytes({size})",
                f"Give {size} bytes, or 0x and {2 * size} hexadecimal digits, "
                f"or text of at most {size} bytes in UTF-8.",
            )
    padded = [data.ljust(size, b"\0") for data, _ in items]
    return np.array(padded, dtype=object).reshape(given.shape)


def _nested(value: object) -> object:
    if isinstance(value, np.ndarray) and value.dtype.kind == "S":
        return value.view(f"V{value.itemsize}").tolist()  # or the final zeros would be lost
    if isinstance(value, list | tuple):
        return list(map(_nested, value))
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def _bytes(what: str, item: object) -> tuple[bytes, bool]:
    """And whether it was text."""
    if isinstance(item, bytes):
        return item, False
    if not isinstance(item, str):
        raise InputError(
            f"{what} is for Bytes, and holds a value of the type {type(item).__name__}",
            "Give bytes, hexadecimal text such as 0x00ff, or text, in rows of one length.",
        )
    digits = _HEXADECIMAL.fullmatch(item)
    try:
        return (bytes.fromhex(digits[1]), False) if digits else (item.encode(), True)
    except ValueError:
        problem = "an odd count of hexadecimal digits" if digits else "text that is not Unicode"
        raise InputError(f"{what} has {problem}", "Write each byte as two digits.") from None
