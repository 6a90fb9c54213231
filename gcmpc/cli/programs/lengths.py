"""Any party may give a Bristol file lists, so each tells the others their lengths."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct

from gcmpc.circuit import Circuit
from gcmpc.circuit.bristol import MAX_VALUES
from gcmpc.circuit.language.encoding import Array
from gcmpc.cli.programs.loading import MAX_RUNS, SAME_LENGTH, LoadedProgram, described, lengths_of
from gcmpc.errors import ProtocolError, parties_disagree
from gcmpc.session import Session

_Length = Annotated[int, Meta(ge=0, le=MAX_RUNS)]


class ListLengths(Struct):
    by_input: Annotated[dict[str, _Length], Meta(max_length=MAX_VALUES)]


def circuit_with_peer(
    loaded: LoadedProgram, inputs: Mapping[str, Array], session: Session, *, malicious: bool = False
) -> Circuit:
    if not loaded.for_lists:
        return loaded.circuit
    own = lengths_of(inputs)
    theirs: dict[str, int] = {}
    for role, sent in session.gather(ListLengths(own)).items():
        its_inputs = {name for name, port in loaded.circuit.inputs.items() if port.party == role}
        if len(set(sent.by_input.values())) > 1 or set(sent.by_input) - its_inputs:
            raise ProtocolError("the peer sent lengths that do not fit its inputs")
        theirs |= sent.by_input if role != session.role else {}
    if malicious and theirs and not own:
        raise parties_disagree(
            "the peer gives lists, and so would try many inputs against this party's one",
            "With ⟦malicious⟧, both parties give a list or neither does. To agree to "
            f"{max(theirs.values()):,} runs, give a list of that length, even of one value.",
        )
    if len({*own.values(), *theirs.values()}) > 1:
        problem = f"the parties' lists differ in length: {described(own | theirs)}"
        raise parties_disagree(problem, SAME_LENGTH)
    return loaded.for_lists(own | theirs)
