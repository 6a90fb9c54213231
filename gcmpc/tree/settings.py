"""The settings of a tree, which both parties give alike."""

from dataclasses import dataclass
from typing import Annotated

from gcmpc.settings import Setting
from gcmpc.vertical import settings as shared
from gcmpc.vertical.settings import MAX_DEPTH, MAX_ROWS, LearnerSettings

CRITERIA = ("l2", "l3", "gini", "entropy")


@dataclass(kw_only=True, eq=False, repr=False)
class TreeSettings(LearnerSettings):
    """As the command line and `TreeClassifier` take them."""

    criterion: Annotated[
        str, Setting("The paper's l2 is the cheapest, and gini learns better.", allowed=CRITERIA)
    ] = "l2"
    max_depth: Annotated[int, Setting("The most splits on a path.", "N", range(MAX_DEPTH + 1))] = 5
    min_leaf: Annotated[int, Setting("The fewest rows in a leaf.", "N", range(1, MAX_ROWS + 1))] = 1
    bins: shared.BinCount = 32
    target: shared.Target = None
    engine: shared.EngineName = "paillier"
    key_bits: shared.KeyBits = 2048
