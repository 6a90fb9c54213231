"""The settings of a tree, which both parties give alike."""

from dataclasses import dataclass
from typing import Annotated

from gcmpc.errors import Failure, InputError
from gcmpc.settings import Setting, check_all
from gcmpc.vertical.formula import Formula
from gcmpc.vertical.settings import MAX_ROWS, BinCount, EngineName, KeyBits, MaxDepth, Target

CRITERIA = ("l2", "l3", "gini", "entropy")


@dataclass(kw_only=True, eq=False, repr=False)
class TreeParameters:
    """As the command line and `TreeClassifier` take them."""

    criterion: Annotated[
        str, Setting("The paper's l2 is the cheapest, and gini learns better.", allowed=CRITERIA)
    ] = "l2"
    max_depth: MaxDepth = 5
    min_leaf: Annotated[int, Setting("The fewest rows in a leaf.", "N", range(1, MAX_ROWS + 1))] = 1
    bins: BinCount = 32
    target: Target = None
    engine: EngineName = "paillier"
    key_bits: KeyBits = 2048


@dataclass
class TreeSettings(TreeParameters):
    """Checked, and with formulas that mean the same spelled alike."""

    def __post_init__(self) -> None:
        check_all(self)
        if self.target is not None:
            self.target = str(Formula.parse(self.target))
            if self.criterion == "l3":
                raise not_three_classes("a formula has two")


def not_three_classes(found: str) -> InputError:
    return InputError(
        f"the criterion l3 needs exactly three classes, and {found}",
        "Use ⟦criterion⟧ l2, gini or entropy, which take any number.",
        kind=Failure.LABEL,
    )
