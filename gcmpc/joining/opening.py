"""From shares of the totals to the result. A small group's totals never leave the circuit."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from gcmpc.circuit import Int, where
from gcmpc.joining.amounts import WORD_BITS, Form
from gcmpc.joining.tally import Words
from gcmpc.session import Session
from gcmpc.sharing.two_party import SharingCircuit

To: TypeAlias = Literal["a", "b", "both"]

COUNT_BITS = 32
_BATCH_WORDS = 1 << 14


def open_totals(
    session: Session, shares: Words, forms: Sequence[Form], min_count: int, to: To
) -> list[list[int]]:
    """Each group's count and each column's units, all 0 for a small group. Empty unless told."""

    def batches() -> Iterator[list[int]]:
        step = _BATCH_WORDS // len(shares)
        for start in range(0, shares.shape[1], step):
            part = shares[:, start : start + step]
            inputs = {f"word {index}": word for index, word in enumerate(part)}
            program = circuit(part.shape[1], forms, min_count, to)
            if opened := program.run(session.engine, session.role, inputs):
                totals = [opened[f"total {index}"].tolist() for index in range(1 + len(forms))]
                yield from map(list, zip(*totals, strict=True))

    with session.meter.phase("circuit"):
        return list(batches())


def circuit(groups: int, forms: Sequence[Form], min_count: int, to: To) -> SharingCircuit:
    c, first = SharingCircuit(), 1
    totals = [c.enter("word 0", COUNT_BITS, (groups,))]
    for form in forms:
        # One number, since the words by themselves would show the carries between them.
        total, *higher = (
            c.enter(f"word {first + word}", 64, (groups,)).wrap(Int(64))
            for word in range(form.words)
        )
        for word, part in enumerate(higher, 1):
            total += part << WORD_BITS * word
        totals.append(total)
        first += form.words
    is_shown = totals[0] >= min_count
    for index, total in enumerate(totals):
        c.output(f"total {index}", where(is_shown, total, 0), to=to)
    return c
