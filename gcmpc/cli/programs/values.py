"""A program's values as text: numbers, JSON lists, and @FILE."""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gcmpc.circuit import Circuit, NumberType
from gcmpc.errors import Failure, InputError, printable
from gcmpc.stored import reading

if TYPE_CHECKING:
    from gcmpc.table import TableOptions

#: Called only for a table, so that other inputs do not wait for the table libraries to load.
GetOptions: TypeAlias = Callable[[], "TableOptions"]

_BASED = r"[+-]?0(?:[xX][0-9a-fA-F_]+|[bB][01_]+|[oO][0-7_]+)"
_QUOTED_NUMBER = re.compile(rf'"({_BASED}|-?[0-9][0-9.eE+-]*|NaN|-?Infinity)"')
_BASED_IN_JSON = re.compile(rf'(?<![\w."]){_BASED}')
_TEXT_OR_HEXADECIMAL = re.compile(r'("(?:[^"\\]|\\.)*")|(0[xX]\w+)')
_FORMS = "A value is a number (-5, 0x1f, 2.5), a JSON list ([3,9]) or @FILE."
_STRING_FORMS = 'Bytes are 0x00ff, text, a JSON list ([0x00ff,"text"]) or @FILE.'


def written(
    outputs: Mapping[str, Any], circuit: Circuit, hexadecimal: bool, as_json: bool
) -> dict[str, Any]:
    """The outputs as JSON has them, or each as its text."""
    if as_json:
        return {name: _as_json(value) for name, value in outputs.items()}
    ports = circuit.outputs
    return {name: _as_text(value, ports[name].type, hexadecimal) for name, value in outputs.items()}


def show_outputs(result: Mapping[str, Any]) -> str:
    lines = [f"{printable(name)} = {text}" for name, text in result["outputs"].items()]
    kept = result.get("kept", {}).items()
    lines += [f"{printable(name)} is kept in {printable(file)}" for name, file in kept]
    return "\n".join(lines) or "no output goes to this party"


def _as_json(value: Any) -> Any:
    """JSON has no bytes, infinities or NaN, so those are text."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(plain, list):
        return plain if value is not plain and value.dtype.kind in "iu" else [*map(_as_json, plain)]
    if isinstance(plain, float) and not math.isfinite(plain):
        return json.dumps(plain)
    return f"0x{plain.hex()}" if isinstance(plain, bytes) else plain


def _as_text(value: Any, number_type: NumberType, hexadecimal: bool) -> str:
    item = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(item, list):
        return f"[{', '.join(_as_text(one, number_type, hexadecimal) for one in item)}]"
    if isinstance(item, bytes):
        return f"0x{item.hex()}"
    if hexadecimal and isinstance(item, int):
        return f"{'-' * (item < 0)}0x{abs(item):0{-(-number_type.bits // 4)}x}"
    return str(np.float32(item) if number_type.is_coded and number_type.bits == 32 else item)


def is_table(text: str) -> bool:
    return text.startswith("@") and not text.lower().endswith((".json", ".npy", ".bin"))


def split_pairs(option: str, pairs: Iterable[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise InputError(
                f"{option} takes NAME=VALUE, and is given {printable(pair, 40)}",
                "Put a list with spaces in quotes: --input 'u=[3, 9]'.",
            )
        if name in found:
            raise InputError(f"{option} gives {printable(name, 60)} twice", "Give it once.")
        found[name] = text
    return found


def parse_input(name: str, text: str, table_options: GetOptions, size: int = 0) -> Any:
    """With a `size`, the input is strings of so many bytes."""
    if text.startswith("@"):
        try:
            return _read_file(Path(text[1:]).expanduser(), table_options, size)
        except InputError as error:
            message = f"input {printable(name)}: {error.message}"
            raise InputError(message, error.hint, kind=error.kind) from None
    try:
        if size:
            return _json(text, of_bytes=True) if text.startswith(("[", '"')) else text
        return literal(text)
    except ValueError:
        raise InputError(
            f"input {printable(name)} is '{printable(text, 40)}', which is not a value",
            _STRING_FORMS if size else _FORMS,
        ) from None


def literal(text: str) -> Any:
    if re.fullmatch(_BASED, text):
        return int(text, 0)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return _json(text)


def _json(text: str, of_bytes: bool = False) -> Any:
    """JSON, in which a number may also stand in quotes or be written as 0x1f.

    Among bytes, 0x00ff needs no quotes.
    """
    if of_bytes:
        text = _TEXT_OR_HEXADECIMAL.sub(lambda match: match[1] or f'"{match[2]}"', text)
    else:
        text = _QUOTED_NUMBER.sub(r"\1", text)
        text = _BASED_IN_JSON.sub(lambda match: str(int(match[0], 0)), text)
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _read_texts(path: Path, options: "TableOptions", columns: list[str] | None = None) -> Any:
    """The cells below a header as they are written, without the spaces around them."""
    from gcmpc.table import read_table

    table = read_table(path, options)
    names = map(table.find, columns or table.names)
    cells = [table.cells[table.names.index(name)].written() for name in names]
    arrays = [np.array([text.strip() for text in each.texts], object)[each.codes] for each in cells]
    return arrays[0] if len(arrays) == 1 else np.stack(arrays, axis=1)


def _read_file(path: Path, table_options: GetOptions, size: int) -> Any:
    if is_table(f"@{path}"):
        from gcmpc.table import read_array

        read = _read_texts if size else read_array
        name, colon, columns = path.name.partition(":")
        if colon and not path.exists():
            return read(path.parent / name, table_options(), columns.split(","))
        try:
            return read(path, table_options())
        except InputError as error:
            if error.kind is not Failure.TABLE:
                raise
            hint = f"{error.hint} To read some columns only, write @{printable(path)}:COLUMN,..."
            raise InputError(error.message, hint, kind=error.kind) from None
    kind = path.suffix.lower()
    with reading(path) as file:
        try:
            if kind == ".json":
                data = file.read()
                return _json(data.decode(json.detect_encoding(data)), of_bytes=size > 0)
            if kind == ".bin":
                if not size or not (data := file.read()) or len(data) % size:
                    raise ValueError("its size must be a multiple of that of the input's Bytes")
                return data if len(data) == size else np.frombuffer(data, f"S{size}")
            # Mapping it first checks the header's shape against the file's size.
            return np.array(np.lib.format.open_memmap(path, mode="r"))
        except (ValueError, OSError, OverflowError, TypeError, SyntaxError, TokenError) as error:
            content = "bytes" if size else "numbers"
            raise InputError(
                f"{path} is not a {kind} file of {content}: {printable(error, 200)}",
                "It should hold one value, or one array of values.",
                kind=Failure.FILE,
            ) from None
