"""The schema as a TOML file, which owners edit by hand."""

import datetime
import difflib
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
import tomlkit

from gcmpc.bp.data.schema import DAY, NumberColumn, Schema, TextColumn
from gcmpc.errors import InputError, bad_file, printable, quoted
from gcmpc.stored import FilePath, check_version, reading, writing
from gcmpc.table import NUMBER
from gcmpc.table.drift import Profile
from gcmpc.table.values.cells import spell
from gcmpc.table.values.dates import parse_date
from gcmpc.table.values.numerals import parse_number

MAX_SCHEMA_BYTES = 4_000_000
_FORMAT = "gcmpc schema"
_VERSION = 2
_TOP_KEYS = ("format", "version", "label", "classes", "salt", "column", "columns", "profile")
_NUMBER_KEYS = ("name", "type", "range", "usual", "mean", "sd", "cut")
_TEXT_KEYS = ("name", "type", "values")
_GUIDE = """\
# Every owner and client uses this same file. The servers do not need it. A draft's figures and
# values come from its table: read it, and replace what is private, before you pass it on.
#
# A column of type "number" or "date" has
#   range     the lowest and highest value allowed
#   mean, sd  how the scheme additive scales it; a missing cell counts as the mean, and an sd of 0
#             marks a constant column (for dates, the sd is in days)
#   usual     the two values that the scheme paper scales to 0 and 1
#   cut       two values beyond which an outlier counts as the nearer one
# Only the range is needed. A column of type "text" lists its values.
# Columns that are not named here are ignored.
#
# The sections [profile...] at the end count the table's cells, so that a prediction can stop where
# a column has changed. You may delete them at any time.
"""


def save_schema(schema: Schema, path: FilePath, *, force: bool = False) -> None:
    """Write a schema as TOML, for the owners to edit and agree on."""
    with writing(path, secret=True, replace=force) as file:
        file.write(format_schema(schema).encode())


def format_schema(schema: Schema) -> str:
    top = {"format": _FORMAT, "version": _VERSION, "label": schema.label, "classes": schema.classes}
    rest = {
        "salt": schema.salt,
        "column": [*map(_fields, schema.columns)],
        "profile": msgspec.to_builtins(schema.profiles or {}, str_keys=True),
    }
    return f"{_GUIDE}\n{tomlkit.dumps(top | {key: v for key, v in rest.items() if v})}"


def _fields(column: NumberColumn | TextColumn) -> dict[str, object]:
    if isinstance(column, TextColumn):
        return {"name": column.name, "type": "text", "values": column.values}
    portable = column.reading.portable
    pairs = {"range": column.range, "usual": column.usual, "cut": column.cut}
    ends = {key: [*map(portable, pair)] for key, pair in pairs.items() if pair}
    figures = {"mean": portable(column.mean), "sd": NUMBER.portable(column.sd)}
    return {"name": column.name, "type": column.reading.kind, **ends, **figures}


def load_schema(source: Schema | FilePath) -> Schema:
    """The schema in a TOML file. A `Schema` is returned as it is."""
    if isinstance(source, Schema):
        return source
    with reading(source) as file:
        content = file.read(MAX_SCHEMA_BYTES + 1)
    with _within(str(source)):
        return parse_schema(content)


def parse_schema(content: bytes) -> Schema:
    if len(content) > MAX_SCHEMA_BYTES:
        problem = f"it is larger than {MAX_SCHEMA_BYTES:,} bytes, the limit for a schema"
        raise InputError(problem, "Check which file ⟦schema⟧ names.")
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text", "Save the schema as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"it is not a schema in TOML: {printable(error, 200)}",
            'Text goes in straight quotes, "like this", and decimals take a point. '
            "`gcmpc bp schema` writes a draft.",
        ) from None
    top = _keys(document, _TOP_KEYS)
    if _text(top.get("format", _FORMAT), "format").lower() != _FORMAT:
        raise InputError(f'its format is not "{_FORMAT}"', "Check which file ⟦schema⟧ names.")
    version = _number(top.get("version", _VERSION), "version")
    check_version("it", "schema", int(version), _VERSION)
    entries = [*_list(top.get("column", []), "column"), *_list(top.get("columns", []), "columns")]
    try:
        profiles = msgspec.convert(top.get("profile", {}), dict[str, Profile], str_keys=True)
    except msgspec.ValidationError:
        raise InputError("a profile is damaged", "Delete the sections [profile...].") from None
    return Schema(
        _text(_needed(top, "label"), "label"),
        _texts(top, "classes"),
        tuple(_column(entry, number) for number, entry in enumerate(entries, 1)),
        _text(top["salt"], "salt") if "salt" in top else msgspec.UNSET,
        profiles or msgspec.UNSET,
    )


def _column(entry: object, number: int) -> NumberColumn | TextColumn:
    with _within(f"column {number}"):
        if not isinstance(entry, dict):
            raise InputError("it is not a section", "Begin each column with the line [[column]].")
        fields = _keys(entry, (*_NUMBER_KEYS, *_TEXT_KEYS))
        name = _text(_needed(fields, "name"), "name")
    with _within(f"column {quoted(name)}"):
        kind = _text(fields.get("type", "text" if "values" in fields else "number"), "type").lower()
        if kind not in ("number", "date", "text"):
            raise InputError(f"its type is {quoted(kind)}", 'Give "number", "date" or "text".')
        _keys(fields, _TEXT_KEYS if kind == "text" else _NUMBER_KEYS)
        values = _texts(fields, "values") if kind == "text" else None
        figures = _figures(fields, dates=kind == "date") if values is None else {}
    return NumberColumn(name, **figures) if values is None else TextColumn(name, values)


def _figures(fields: dict[str, Any], *, dates: bool) -> dict[str, Any]:
    read = _date if dates else _number

    def pair(key: str) -> tuple[float, float]:
        ends = _list(_needed(fields, key), key)
        if len(ends) != 2:
            hint = f"Write {key} = [0, 12.5], with a decimal point and no thousands separator."
            raise InputError(f"{key} has {len(ends)} entries, not 2", hint)
        return read(ends[0], key), read(ends[1], key)

    limits = pair("range")
    low, high = usual = pair("usual") if "usual" in fields else limits
    unit = DAY if dates else 1
    middle = (low + high) // 2 if dates else (low + high) / 2
    return {
        "range": limits,
        "usual": usual,
        "mean": read(fields["mean"], "mean") if "mean" in fields else middle,
        "sd": _number(fields["sd"], "sd") if "sd" in fields else (high - low) / 4 / unit,
        "dates": dates,
        "cut": pair("cut") if "cut" in fields else msgspec.UNSET,
    }


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise bad_file(f"{place}: {error.message}", error.hint) from None


def _keys(section: dict[str, Any], known: Sequence[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for written, value in section.items():
        key = written.strip().lower()
        if key not in known:
            near = difflib.get_close_matches(key, known, 1)
            raise InputError(
                f"the key {quoted(written)} does not belong here",
                f"Did you mean {near[0]}?" if near else f"Use {', '.join(dict.fromkeys(known))}.",
            )
        if key in fields:
            raise InputError(f"{key} is given in two spellings", "Spell it in one way.")
        fields[key] = value
    return fields


def _needed(fields: dict[str, Any], key: str) -> Any:
    if key not in fields:
        raise InputError(f"{key} is missing", "`gcmpc bp schema` writes a draft with every key.")
    return fields[key]


def _list(value: object, key: str) -> list[object]:
    if not isinstance(value, list):
        example = "Begin each with [[column]]." if "column" in key else f"Write {key} = [a, b]."
        raise InputError(f"{key} is not a list", example)
    return value


def _texts(fields: dict[str, Any], key: str) -> tuple[str, ...]:
    return tuple(_text(value, key) for value in _list(_needed(fields, key), key))


def _text(value: object, key: str) -> str:
    if isinstance(value, list | dict):
        raise InputError(f"{key} holds a list or a section", "Give text in quotes.")
    return str(spell(value)).strip()


def _number(value: object, key: str) -> float:
    text = _text(value, key)
    if "," in text or (number := parse_number(text, ".")) is None:
        hint = 'Write it as 1234.5. A column of dates needs type = "date".'
        raise InputError(f"{key} holds {quoted(text)}, which is not a plain number", hint)
    return number


def _date(value: object, key: str) -> float:
    text = value.isoformat() if isinstance(value, datetime.date) else _text(value, key)
    if not text[:4].isdigit() or (seconds := parse_date(text, "ymd")) is None:
        raise InputError(f"{key} holds {quoted(text)}, not a date", 'Write it as "2024-12-31".')
    return seconds
