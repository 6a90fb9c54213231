"""A program's values as text: numbers, JSON lists, and @FILE."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gcmpc.circuit import Bytes, Circuit, NumberType
from gcmpc.circuit.language.encoding import Array, Port, as_values
from gcmpc.cli.options import Seat
from gcmpc.errors import Failure, InputError, bad_file, printable, quoted
from gcmpc.stored import decoded, reading

if TYPE_CHECKING:
    from gcmpc.table import TableOptions

#: Called only for a table, so that other inputs do not wait for the table libraries to load.
GetOptions: TypeAlias = Callable[[], "TableOptions"]

_BASED = r"[+-]?0(?:[xX][0-9a-fA-F_]+|[bB][01_]+|[oO][0-7_]+)"
_QUOTED_NUMBER = re.compile(rf'"({_BASED}|-?[0-9][0-9.eE+-]*|NaN|-?Infinity)"')
_BASED_IN_JSON = re.compile(rf'(?<![\w."]){_BASED}')
_TEXT_OR_HEXADECIMAL = re.compile(r'("(?:[^"\\]|\\.)*")|(0[xX]\w+)')
_ARRAY_FILES = ".json", ".npy", ".bin"  # any other is a table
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


def split_pairs(
    option: str, pairs: Iterable[str] | None, shared: Collection[str] = (), seat: Seat | None = None
) -> dict[str, str]:
    """Each `shared` name has a file for each party, which --local takes in turn."""
    found: dict[str, list[str]] = {name: [] for name in shared}
    for pair in pairs or ():
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            hint = "Put a list with spaces in quotes: --input 'u=[3, 9]'."
            raise InputError(f"{option} takes NAME=VALUE, and is given {printable(pair, 40)}", hint)
        if name in found and name not in shared:
            raise InputError(f"{option} gives {printable(name, 60)} twice", "Give it once.")
        found.setdefault(name, []).append(text)
    form = "@FILE" if option == "--input" else "FILE"
    for name in shared:
        found[name] = [(seat or Seat()).own(f"{option} {printable(name)}={form}", found[name])]
    return {name: text for name, [text] in found.items()}


def read_inputs(circuit: Circuit, texts: Mapping[str, str], options: GetOptions) -> dict[str, Any]:
    for name in texts:
        if name not in circuit.inputs:
            circuit.check_names([name], None)  # which refuses it
    return {x: _input(f"input {printable(x)}", texts[x], circuit.inputs[x], options) for x in texts}


def _input(what: str, text: str, port: Port, options: GetOptions) -> Array:
    size = port.type.bits // 8 if isinstance(port.type, Bytes) else 0
    try:
        if text.startswith("@"):
            given = _read_file(Path(text[1:]).expanduser(), options, size)
        elif size:
            given = _json(text, of_bytes=True) if text.startswith(("[", '"')) else text
        else:
            given = literal(text)
    except InputError as error:
        raise InputError(f"{what}: {error.message}", error.hint, kind=error.kind) from None
    except ValueError:
        hint = _STRING_FORMS if size else _FORMS
        raise InputError(f"{what} is {quoted(text, 40)}, which is not a value", hint) from None
    array = as_values(given, what, port.type)
    # A table does not tell one column from one row, nor one cell from one number.
    wanted, found = ([n for n in shape if n != 1] for shape in (port.shape, array.shape))
    is_table = text.startswith("@") and not text.lower().endswith(_ARRAY_FILES)
    return array.reshape(port.shape) if is_table and wanted == found else array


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


def _read_table(path: Path, options: "TableOptions", of_bytes: bool) -> Array:
    """Bytes are the cells as they are written, without the spaces around them."""
    from gcmpc.table import read_array, read_table

    name, colon, listed = path.name.partition(":")
    columns = listed.split(",") if colon and not path.exists() else None
    path = path.parent / name if columns else path
    try:
        if not of_bytes:
            return read_array(path, options, columns)
        table = read_table(path, options)
    except InputError as error:
        if columns or error.kind is not Failure.TABLE:
            raise
        hint = f"{error.hint} To read some columns only, write @{printable(path)}:COLUMN,..."
        raise InputError(error.message, hint, kind=error.kind) from None
    cells = map(table.written, columns or table.names)
    arrays = [np.array([text.strip() for text in each.texts], object)[each.codes] for each in cells]
    return arrays[0] if len(arrays) == 1 else np.stack(arrays, axis=1)


def _read_file(path: Path, options: GetOptions, size: int) -> Any:
    """With a `size`, the input is strings of so many bytes."""
    if not path.name.lower().endswith(_ARRAY_FILES):
        return _read_table(path, options(), size > 0)
    kind = path.suffix.lower()
    with reading(path) as file:
        try:
            if kind == ".json":
                return _json(decoded(file.read(), "strict"), of_bytes=size > 0)
            if kind == ".bin":
                if not size or not (data := file.read()) or len(data) % size:
                    raise ValueError("its size must be a multiple of that of the input's Bytes")
                return data if len(data) == size else np.frombuffer(data, f"S{size}")
            # Mapping it first checks the header's shape against the file's size.
            return np.array(np.lib.format.open_memmap(path, mode="r"))
        except (ValueError, OSError, OverflowError, TypeError, SyntaxError, TokenError) as error:
            content = "bytes" if size else "numbers"
            raise bad_file(
                f"{path} is not a {kind} file of {content}: {printable(error, 200)}",
                "It should hold one value, or one array of values.",
            ) from None
