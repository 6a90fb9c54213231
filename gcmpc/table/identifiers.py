"""The rules by which two parties' identifiers are the same, and hints where few of them are."""

import re
import shlex
import unicodedata
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, TypeAlias, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import Failure, InputError, bad_identifiers, printable, quoted
from gcmpc.progress import notices
from gcmpc.settings import checked
from gcmpc.table.limits import check_held
from gcmpc.table.table import Table, gap_hint
from gcmpc.table.values.cells import MISSING, caseless, normalise, trim

IdMatch: TypeAlias = Literal["folded", "exact", "number", "alphanumeric"]

_SAMPLE_ROWS = 2000  # of which a hint is made
_NUMBER = re.compile(r"([-+]?)([0-9]+)(?:\.([0-9]*)|,00?)?")
_ROUNDED = re.compile(r"[0-9][.,][0-9]+[eE]\+[0-9]{2}")
#: Upper and lower case as no word has them.
_MIXED_CASE = re.compile(r"[a-z][0-9]*[A-Z]|[0-9A-Z][A-Z][a-z]|[A-Z][0-9]+[a-z]")


class RepeatedIdentifierError(InputError):
    """Its own type, since some jobs have an option that allows repeats."""

    default_kind = Failure.IDENTIFIERS


class Key(msgspec.Struct, frozen=True):
    """The columns that identify a row, in order, and the rule by which they are compared."""

    columns: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    match: IdMatch = "folded"
    #: Those of several columns that name a person, where the user has said.
    person: tuple[str, ...] = ()
    #: Whether the user named no rule, so that `folded` is only what is usual.
    assumed: bool = False

    @classmethod
    def given(
        cls, columns: Sequence[str], match: IdMatch | None, person: Sequence[str] = ()
    ) -> "Key":
        """The key that a user names."""
        return cls(tuple(columns), match or "folded", tuple(person), assumed=match is None)

    def __str__(self) -> str:
        return " + ".join(map(quoted, self.columns))

    def person_places(self) -> list[int]:
        """Which of the columns name a person. Only the user can know that of several."""
        names = [normalise(name) for name in self.columns]
        if foreign := [name for name in self.person if normalise(name) not in names]:
            problem = f"⟦person⟧ names {quoted(foreign[0])}, which is no part of the identifier"
            raise bad_identifiers(f"{problem} {self}", "Name some or all of the ⟦id⟧ columns.")
        if len(names) > 1 and not self.person:
            options = [f"⟦person {printable(shlex.quote(name), 60)}⟧" for name in self.columns]
            raise bad_identifiers(
                f"the identifier {self} has several columns, and ⟦person⟧ is missing",
                "It keeps one person's many rows from passing for many people. All give it: "
                f"{options[0]} if that column alone names a person, or {' '.join(options)} if it "
                "takes them all.",
            )
        return sorted({names.index(normalise(name)) for name in self.person} or {0})


def checked_match(match: IdMatch | None) -> IdMatch | None:
    return None if match is None else checked("id_match", match, get_args(IdMatch))


def _number(text: str) -> str:
    if not (parts := _NUMBER.fullmatch(text)):
        return caseless(text)
    digits = f"{parts[2].lstrip('0') or 0}.{parts[3] or ''}".rstrip("0").removesuffix(".")
    return f"-{digits}" if parts[1] == "-" and digits != "0" else digits


def _alphanumeric(text: str) -> str:
    if (text := caseless(text)).isalnum():
        return text
    return "".join(c for c in text if unicodedata.category(c)[0] in "LMN")  # M has India's vowels


#: Each rule's form of a trimmed text, and what that leaves out.
_RULES: dict[IdMatch, tuple[Callable[[str], str], str]] = {
    "folded": (caseless, "Letter case and outer spaces"),
    "exact": (str, "Outer spaces"),
    "number": (_number, "Letter case, outer spaces and a number's leading zeros"),
    "alphanumeric": (_alphanumeric, "Letter case, spaces and punctuation"),
}


def identifier(cells: Sequence[str], match: IdMatch = "folded") -> str:
    """One row's identifier, from the texts of its key's columns.

    >>> identifier([" 000123"], "number") == identifier(["123.0"], "number")
    True
    """
    return _joined([_RULES[match][0](trim(cell)) for cell in cells])


def identifiers(table: Table, key: Key, *, repeats: bool = False) -> list[str]:
    """Each row's identifier, for `match_rows`. None is empty, nor repeated unless `repeats`."""
    if not table.in_memory:
        hint = "Pair the rows by position, or use a part of them."
        check_held(table.source, table.rows, "⟦id⟧", hint)
    key = msgspec.structs.replace(key, columns=tuple(map(table.find, key.columns)))
    columns = [written(table, name) for name in key.columns]
    parts = [list(map(_RULES[key.match][0], column)) for column in columns]
    for name, column, part in zip(key.columns, columns, parts, strict=True):
        if fault := _fault(table, key, column, part, repeats):
            problem, hint = fault
            raise bad_identifiers(f"{table.source}: the identifier {quoted(name)} {problem}", hint)
    found = parts[0] if len(parts) == 1 else list(map(_joined, zip(*parts, strict=True)))
    if not repeats and len(set(found)) < len(found):
        raise _repeated(table, key, found, columns)
    return found


def _fault(
    table: Table, key: Key, texts: list[str], forms: list[str], repeats: bool
) -> tuple[str, str] | None:
    """What keeps a column from identifying its rows, with a hint."""
    markers, folded = table.markers(), forms if key.match == "folded" else [*map(caseless, texts)]
    gaps = {t for t in MISSING.union(markers.missing).intersection(folded) if not markers.key(t)}
    if gaps or "" in forms:
        rows = [row for row, text in enumerate(folded) if text in gaps or not forms[row]]
        hint = gap_hint(texts[rows[0]]) + f" {_RULES[key.match][1]} do not count." * (not gaps)
        return f"is {'missing' if texts[rows[0]] else 'empty'} on {table.place(rows)}", hint
    if "+" in "".join(texts) and (odd := next(filter(_ROUNDED.fullmatch, texts), None)):
        where = f"{quoted(odd)} on {table.place([texts.index(odd)])}"
        hint = "Export the column from its source again, as text."
        return f"is {where}, which is a long number that has lost its last digits", hint
    if key.assumed and (odd := _case_counts(texts, forms, repeats)):
        where = f"{quoted(odd)} on {table.place([texts.index(odd)])}"
        hint = "All parties give ⟦id_match exact⟧ if it does, or ⟦id_match folded⟧ if it does not."
        return f"mixes upper and lower case, as in {where}, so case may tell two people apart", hint
    return None


def persons(table: Table, key: Key) -> list[str]:
    """Each row's person: the part of its identifier that `key.person` names."""
    form = _RULES[key.match][0]
    parts = [map(form, written(table, key.columns[place])) for place in key.person_places()]
    return list(map(_joined, zip(*parts, strict=True)))


def written(table: Table, name: str) -> list[str]:
    """Each row's own cell, trimmed. `Table.text` would give one spelling for several."""
    return table.written(name).trimmed()


def note_matched(table: Table, key: Key, rows: NDArray[np.intp]) -> None:
    """Say how many of the table's rows matched, and why if its identifiers suggest a reason."""
    hint = match_hint(table, key, rows)
    notices.warning(f"Matched {len(rows):,} of your {table.rows:,} rows. {hint}".rstrip())


def match_hint(table: Table, key: Key, rows: NDArray[np.intp]) -> str:
    """A rule under which more than these `rows` might match, or nothing."""
    rest = np.delete(np.arange(table.rows), rows)
    if not len(rest):
        return ""
    few = 2 * len(rows) <= table.rows
    samples = [table.take(part[:: len(part) // _SAMPLE_ROWS + 1]) for part in (rows, rest)]
    for name in key.columns:
        matched, missed = (written(sample, name) for sample in samples)
        for rule, what, shows in _SIGNS:
            if rule == key.match or (rule == "folded" and key.match != "exact"):
                continue
            found = list(filter(shows, missed))
            share_of_matched = sum(map(shows, matched)) / max(len(matched), 1)
            if len(found) / len(missed) > 2 * share_of_matched + 0.1:
                return (
                    f"Identifiers such as {quoted(found[0])} found no match. If a peer writes "
                    f"them {what}, all parties give ⟦id_match {rule}⟧."
                )
        if few and key.match != "number" and all(map(_NUMBER.fullmatch, missed)):
            return "If a peer writes 123 as 000123 or 123.0, all parties give ⟦id_match number⟧."
    return ""


_SIGNS: list[tuple[IdMatch, str, Callable[[str], bool]]] = [
    ("number", "without those zeros", lambda text: _number(text) != caseless(text)),
    ("alphanumeric", "with other punctuation", lambda text: _alphanumeric(text) != caseless(text)),
    ("folded", "in another letter case", lambda text: text.lower() != text.upper()),
]


def _joined(parts: Sequence[str]) -> str:
    """The lengths keep (ab, c) apart from (a, bc)."""
    return parts[0] if len(parts) == 1 else "".join(f"{len(part)}:{part}" for part in parts)


def _case_counts(column: list[str], folded: list[str], repeats: bool) -> str | None:
    """An identifier whose letter case seems to matter. That of an e-mail address never does.

    Each party judges by its own column, so nothing about the peer's is needed, or learnt.
    """
    if column == folded or "".join(column).isupper():
        return None
    texts = [text for text in column if "@" not in text]
    if repeats:
        first: dict[str, str] = {}
        if other := next((t for t in texts if first.setdefault(caseless(t), t) != t), None):
            return other
    mixed = [text for text in texts if not text.isupper() and _MIXED_CASE.search(text)]
    if len(mixed) <= len(column) / 20:  # the odd McDonald is no code
        mixed = [text for text in mixed if re.search("[0-9]", text)]
    return mixed[0] if mixed else None


def _repeated(table: Table, key: Key, found: list[str], columns: list[list[str]]) -> InputError:
    places: dict[str, list[int]] = {}
    for row, text in enumerate(found):
        places.setdefault(text, []).append(row)
    rows, *others = (rows for rows in places.values() if len(rows) > 1)
    spellings = [" + ".join(quoted(column[row]) for column in columns) for row in rows]
    hint = f"Keep one row for each identifier. {_RULES[key.match][1]} do not count"
    return RepeatedIdentifierError(
        f"{table.source}: the identifier {key} repeats: {spellings[0]} is on {table.place(rows)}"
        + (f", and {len(others):,} more repeat" if others else ""),
        hint + (", unless all parties give ⟦id_match exact⟧." if len(set(spellings)) > 1 else "."),
    )
