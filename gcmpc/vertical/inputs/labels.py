"""What the label's holder gives for each row: a class or an amount, and a weight."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import bad_label, listed, quoted
from gcmpc.forest.splits import as_number
from gcmpc.progress import notices
from gcmpc.table import Table, Text, normalise
from gcmpc.table.limits import MAX_CLASSES
from gcmpc.table.values.numerals import same_value
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.settings import LearnerSettings, OwnColumns, label_is_truth

Classes: TypeAlias = Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_CLASSES)]
#: What an estimator turns the classes' names back into.
ClassType: TypeAlias = Literal["str", "int", "float", "bool"]

TRUTH_CLASSES = ("0", "1")
LARGEST, _WEIGHT_RANGE = 1e150, 10_000
_MOST_WHOLE_CLASSES = 10  # as of digits, or of marks
#: By NumPy's kinds. A column of objects may have several.
_CLASS_TYPES: dict[str, ClassType] = {"b": "bool", "i": "int", "u": "int", "f": "float"}
_CLASS_TYPES["fi"] = "float"


def about(table: Table, name: str, what: str = "label") -> str:
    """How a message about a column begins."""
    return f"{table.source}: the {what} {quoted(table.find(name))}"


def class_order(names: Sequence[str]) -> list[int]:
    """The places of the classes by size if all are numbers, and else as they stand."""
    values = [same_value(normalise(name)) for name in names]
    places = range(len(names))
    is_text = any(isinstance(value, str) for value in values)
    return list(places) if is_text else sorted(places, key=values.__getitem__)


def class_type_of(y: Any) -> ClassType:
    values = np.asarray(y)
    types = set(map(type, values.flat)) if values.dtype == object else {values.dtype}
    return _CLASS_TYPES.get("".join(sorted({np.dtype(each).kind for each in types})), "str")


def typed(classes: Classes, class_type: ClassType) -> NDArray[Any]:
    if class_type == "bool":
        return np.array([name.lower() == "true" for name in classes])
    try:
        return np.array(classes).astype(class_type)
    except (ValueError, OverflowError):
        return np.array(classes)


def refuse_hopeless_label(table: Table, columns: OwnColumns, settings: LearnerSettings) -> None:
    """What would fail on any common rows is refused before the matching reveals them."""
    if columns.label is None:
        return
    label = table.text(columns.label)
    one_class = len(label.values) == 1 and settings.target is None
    never_true = columns.positive is not None and (label.positions([columns.positive]) < 0).all()
    if one_class or never_true:
        read_label(table, columns, settings)


def read_label(
    table: Table, columns: OwnColumns, settings: LearnerSettings, cutting: Cutting | None = None
) -> tuple[tuple[str, ...], NDArray[np.uint8]]:
    """The classes, which are those of any whole table in `cutting`, and each row's."""
    if columns.label is None:
        return (), np.zeros(table.rows, np.uint8)
    if cutting and (whole := cutting.whole) is not None:
        own, every = table.labels(columns.label, check_classes=False), whole.text(columns.label)
        is_class = np.array([*map(whole.markers(every.spellings).key, every.values)]) != ""
        labelled = whole.take(np.flatnonzero(is_class[every.codes]))
        classes, _ = read_label(labelled, columns, settings)
        if label_is_truth(columns, settings):
            return classes, table.truth(columns.label, columns.positive).astype(np.uint8)
        return classes, own.positions(classes).astype(np.uint8)
    if not label_is_truth(columns, settings):
        label = table.labels(columns.label)
        _note_measurement(table, label)
        is_old = cutting and cutting.release < 3
        order = range(len(label.values)) if is_old else class_order(label.spellings)
        classes = tuple(label.spellings[at] for at in order)
        return classes, np.argsort(order).astype(np.uint8)[label.codes]
    truth = table.truth(columns.label, columns.positive)
    if columns.positive is not None and not truth.any():
        problem = f"is never {quoted(columns.positive)}, the value of ⟦positive⟧"
        found = listed([quoted(value) for value in table.text(columns.label).spellings])
        raise bad_label(f"{about(table, columns.label)} {problem}", f"It holds {found}.")
    if truth.all() or not truth.any():
        if settings.target is None:
            table.labels(columns.label)  # refuses its one class
        notices.warning(f"{about(table, columns.label)} is the same in every row.")
    return TRUTH_CLASSES, truth.astype(np.uint8)


def _note_measurement(table: Table, label: Text) -> None:
    numbers = [n for n in map(as_number, label.values) if n is not None]
    most = _MOST_WHOLE_CLASSES if all(n == n.to_integral_value() for n in numbers) else 2
    if len(numbers) == len(label.values) > most:
        notices.warning(
            f"{about(table, label.name)} looks like a measurement, and its {len(numbers)} numbers "
            "are taken as classes with no order. To predict an amount, boost with ⟦objective "
            "squared⟧."
        )


def second_is_positive(classes: Sequence[str]) -> bool:
    """Whether that is clear of two classes, as it is of 5 and 10, or of no and yes."""
    first, second = (as_number(normalise(name)) for name in classes)
    return first is not None and second is not None and first < second


def known_labels(label: str, classes: Sequence[str], strict: bool, table: Table) -> NDArray[Any]:
    """Each row's class. One that training never saw comes after the rest, unless `strict`."""
    known = table.labels(label, check_classes=False).positions(classes, loosely=True)
    if len(unknown := np.flatnonzero(known < 0)) and strict:
        raise bad_label(
            f"{about(table, label)} is of no class that the model knows on {table.place(unknown)}",
            "Such a row has no log loss. Correct the label, or remove those rows.",
        )
    if len(unknown):
        notices.warning(
            f"{table.source}: {len(unknown):,} of {table.rows:,} labels are of no class that the "
            f"model knows, and count as wrong. See {table.place(unknown)}."
        )
    return np.where(known < 0, len(classes), known).astype(np.uint8)


def known_truth(label: str, positive: str | None, table: Table) -> NDArray[np.uint8]:
    """A label that was true or false in training, where `positive` may be spelled otherwise now."""
    truth = table.truth(label, positive)
    if positive is not None and not truth.any():
        truth = table.text(label).positions([positive], loosely=True) == 0
    return truth.astype(np.uint8)


def read_weights(table: Table, name: str | None, few: bool = False) -> NDArray[np.float64] | None:
    """`few` is as in `Cutting`."""
    if name is None:
        return None
    weights, subject = numbers(table, name, "weight"), about(table, name, "weight")
    if few:
        if not weights.any():
            notices.warning("Every common row has the weight 0, so the model learns nothing.")
    elif len(below := np.flatnonzero(weights < 0)) or not weights.any():
        problem = f"negative on {table.place(below)}" if len(below) else "0 in every row"
        hint = "A weight says how many times a row counts, and 0 leaves it out."
        raise bad_label(f"{subject} is {problem}", hint)
    elif weights.max() > _WEIGHT_RANGE * np.median(weights[weights > 0]):
        raise bad_label(
            f"{subject} on {table.place([int(weights.argmax())])} is over {_WEIGHT_RANGE:,} times "
            "the usual one, so the others would be lost in rounding",
            "Correct it, or give 0 to the rows that should not count.",
        )
    return weights


def numbers(table: Table, name: str, what: str) -> NDArray[np.float64]:
    values = table.numbers(name).values
    for bad, problem in ((np.isnan(values), "missing"), (abs(values) > LARGEST, "too large")):
        if bad.any():
            found = f"{about(table, name, what)} is {problem} on {table.place(np.flatnonzero(bad))}"
            raise bad_label(found, "Give a finite number there, or remove those rows.")
    return values
