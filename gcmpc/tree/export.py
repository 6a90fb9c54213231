"""Opening the whole tree, when both parties agree."""

import numpy as np

from gcmpc.forest.export import open_splits, unfit_share
from gcmpc.forest.trees import FRACTION_SCALE, Leaf, view_of
from gcmpc.session import Session
from gcmpc.tree.model import TreeShare
from gcmpc.tree.open_tree import OpenTree
from gcmpc.vertical.model_share import check_shares


def export(session: Session, model: TreeShare, *, proba: bool = False) -> OpenTree:
    """Both learn every split and each leaf's class, and with `proba` its classes' fractions."""
    session.agree("tree export", {"⟦proba⟧": proba})
    check_shares(session, model)
    inner, leaves = model.tree.inner, sorted(model.leaves.items())
    shares = np.array([[s.winner, *(s.fractions if proba else ())] for _, s in leaves], "<u4")
    with session.meter.phase("opening"):
        splits, places = open_splits(session, model.splits, [*map(model.nodes.get, inner)])
        bits = session.runtime.boolean(np.unpackbits(shares.view(np.uint8), axis=1))
        revealed = session.runtime.reveal(bits, "both")
        assert revealed is not None
        opened = np.packbits(revealed, axis=1).view("<u4")
    if opened[:, 0].max() >= len(model.classes) or opened.max() > FRACTION_SCALE:
        raise unfit_share()
    ends = {
        node: Leaf(model.classes[winner], tuple(f / FRACTION_SCALE for f in fractions) or None)
        for (node, _), (winner, *fractions) in zip(leaves, opened.tolist(), strict=True)
    }
    by_node = {node: splits[at] for node, at in zip(inner, places, strict=True)}
    return OpenTree(model.classes, view_of(by_node, ends))
