"""An owner's rows and their classes, read under a schema."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gcmpc.bp.architecture import Indices, Reals
from gcmpc.bp.data.draft import draft_schema
from gcmpc.bp.data.schema import Schema
from gcmpc.errors import Failure, InputError
from gcmpc.table import Table, as_table
from gcmpc.table.limits import bad_table, quoted
from gcmpc.table.table import name_key


@dataclass(frozen=True)
class LabelledRows:
    schema: Schema
    #: Whether the schema was taken from these rows.
    drafted: bool
    values: Reals
    labels: Indices

    @classmethod
    def from_table(
        cls,
        table: Table,
        label: str | None,
        schema: Schema | None = None,
        *,
        ignore: Sequence[str] = (),
        categorical: Sequence[str] = (),
        clip: bool = False,
    ) -> "LabelledRows":
        """Rows whose classes stand in the column `label`, by default the schema's."""
        if schema is not None:
            label = label or schema.label
            _check_fits(schema, label, [*ignore, *categorical])
        elif label is None:
            raise InputError("⟦label⟧ is missing", "Name the classes' column.", kind=Failure.LABEL)
        used = schema or draft_schema(
            table, table.labels(label), ignore=[label, *ignore], categorical=categorical
        )
        return cls(used, schema is None, used.read(table, clip=clip), used.labels(table, label))

    @classmethod
    def from_arrays(
        cls, x: Any, y: Any, schema: Schema | None = None, *, clip: bool = False
    ) -> "LabelledRows":
        table, classes = columns_for(schema, x), as_table(y, source="y")
        if len(classes.names) != 1 or classes.rows != table.rows:
            raise bad_table(
                f"X has {table.rows:,} rows, and y has {classes.rows:,} in "
                f"{len(classes.names):,} column(s)",
                "Give one class for each row.",
            )
        [column] = classes.names
        name = column if classes.named else "class"
        if classes.named and column in table:
            raise bad_table(f"X holds the label {quoted(column)} too", "Drop that column from X.")
        while name in table:
            name += "_"
        used = schema or draft_schema(table, replace(classes.labels(column), name=name))
        return cls(used, schema is None, used.read(table, clip=clip), used.labels(classes, column))


def columns_for(schema: Schema | None, x: Any) -> Table:
    """`x` as a table. Columns without names are the schema's, in its order."""
    table = as_table(x)
    if schema is None or table.named:
        return table
    if len(table.names) != len(schema.columns):
        raise bad_table(
            f"X has {len(table.names)} features, but NetworkClassifier is expecting "
            f"{len(schema.columns)} features as input",
            "Give the columns of training, in the same order.",
        )
    return replace(table, names=tuple(column.name for column in schema.columns))


def _check_fits(schema: Schema, label: str, columns: Sequence[str]) -> None:
    if columns:
        raise InputError(
            "⟦ignore⟧ and ⟦categorical⟧ shape a new schema, and ⟦schema⟧ is given",
            "Edit the schema's columns instead.",
        )
    if name_key(label) in (name_key(column.name) for column in schema.columns):
        raise InputError(
            f"⟦label⟧ is {quoted(label)}, which the schema lists as an input",
            f"The schema's label is {quoted(schema.label)}.",
            kind=Failure.LABEL,
        )
