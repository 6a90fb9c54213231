"""A program's values as text: numbers, JSON lists, and @FILE."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any, TypeAlias

from gcmpc.errors import Failure, InputError, printable
from gcmpc.stored import reading

if TYPE_CHECKING:
    from gcmpc.circuit import Circuit
    from gcmpc.table import TableOptions

#: Called only for a table, so that other inputs do not wait for the table libraries to load.
GetOptions: TypeAlias = Callable[[], "TableOptions"]

_MAX_DIGITS = 400_000  # enough for the widest type
_BASED = r"[+-]?0(?:[xX][0-9a-fA-F_]+|[bB][01_]+|[oO][0-7_]+)"
_QUOTED_NUMBER = re.compile(rf'"({_BASED}|-?[0-9][0-9.eE+-]*)"')
_BASED_IN_JSON = re.compile(rf'(?<![\w."]){_BASED}')
_FORMS = "A value is a number (-5, 0x1f, 2.5), a JSON list ([3,9]) or @FILE."


def allow_wide_integers() -> None:
    sys.set_int_max_str_digits(_MAX_DIGITS)


def written(
    outputs: Mapping[str, Any], circuit: "Circuit", *, hexadecimal: bool, as_json: bool
) -> dict[str, Any]:
    """The outputs as JSON has them, or each as its text."""
    if as_json:
        return dict(outputs)
    digits = {name: -(-circuit.outputs[name].type.bits // 4) * hexadecimal for name in outputs}
    return {name: _as_text(value, digits[name]) for name, value in outputs.items()}


def show_outputs(result: Mapping[str, Any]) -> str:
    lines = [f"{printable(name)} = {text}" for name, text in result["outputs"].items()]
    return "\n".join(lines) or "no output goes to this party"


def _as_text(value: Any, hex_digits: int) -> str:
    plain = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(plain, list):
        return f"[{', '.join(_as_text(item, hex_digits) for item in plain)}]"
    if hex_digits and isinstance(plain, int):
        return f"{'-' * (plain < 0)}0x{abs(plain):0{hex_digits}x}"
    return str(plain)


def is_table(text: str) -> bool:
    return text.startswith("@") and not text.lower().endswith((".json", ".npy"))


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


def parse_setting(text: str) -> Any:
    """A number, a truth value or a list where the text is one, and otherwise the text."""
    try:
        return _literal(text)
    except ValueError:
        return text


def parse_input(name: str, text: str, table_options: GetOptions) -> Any:
    if text.startswith("@"):
        try:
            return _read_file(Path(text[1:]).expanduser(), table_options)
        except InputError as error:
            message = f"input {printable(name)}: {error.message}"
            raise InputError(message, error.hint, kind=error.kind) from None
    try:
        return _literal(text)
    except ValueError:
        raise InputError(
            f"input {printable(name)} is '{printable(text, 40)}', which is not a value", _FORMS
        ) from None


def _literal(text: str) -> Any:
    if re.fullmatch(_BASED, text):
        return int(text, 0)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return _json(text)


def _json(text: str) -> Any:
    """JSON, in which a number may also stand in quotes, or be written as 0x1f."""
    text = _QUOTED_NUMBER.sub(r"\1", text)
    try:
        return json.loads(_BASED_IN_JSON.sub(lambda match: str(int(match[0], 0)), text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _read_file(path: Path, table_options: GetOptions) -> Any:
    import numpy as np

    if is_table(f"@{path}"):
        from gcmpc.table import read_array

        name, colon, columns = path.name.partition(":")
        if colon and not path.exists():
            return read_array(path.parent / name, table_options(), columns.split(","))
        try:
            return read_array(path, table_options())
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
                return _json(data.decode(json.detect_encoding(data)))
            # Mapping it first checks the header's shape against the file's size.
            return np.array(np.lib.format.open_memmap(path, mode="r"))
        except (ValueError, OSError, OverflowError, TypeError, SyntaxError, TokenError) as error:
            raise InputError(
                f"{path} is not a {kind} file of numbers: {printable(error, 200)}",
                "It should hold one number, or one array of numbers.",
                kind=Failure.FILE,
            ) from None
