"""An open model in XGBoost's JSON schema, where a row goes left if its value is below a bound."""

from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from gcmpc.errors import listed, past_limit, quoted
from gcmpc.forest.splits import Split
from gcmpc.forest.trees import ROOT, Leaf, OpenView, view_of
from gcmpc.progress import notices
from gcmpc.vertical.inputs.labels import Classes, class_order

#: A tree's gains and covers, by node.
NodeSums: TypeAlias = tuple[dict[int, float], dict[int, float]]
#: Gives them by the tree's place, also for one tree more, which may be added.
Sums: TypeAlias = Callable[[int], NodeSums]

_LARGEST = float(np.finfo(np.float32).max)
_NO_PARENT = 2**31 - 1
_MAX_NODES = 1 << 22
_DAY = 86_400
#: A number with more digits was not typed, and its neighbours are taken to be this far off.
_TYPED_DIGITS, _UNTYPED_STEP = 12, 1e-4


def document(
    classes: Classes, bases: list[float], splits: Sequence[Split], views: list[OpenView], sums: Sums
) -> dict[str, Any]:
    names = dict(zip(splits, _feature_names(splits), strict=True))
    distinct = dict.fromkeys(name for own in names.values() for name in own) or ["unused"]
    features = {name: at for at, name in enumerate(distinct)}
    _note_limits(splits, list(features))
    outputs, base = len(bases), bases[0]
    objective: dict[str, Any] = {"name": "reg:squarederror"}
    if outputs > 1:  # the base scores go into the first trees, since not every XGBoost takes many
        base, objective = 0, {"name": "multi:softprob"}
        objective["softmax_multiclass_param"] = {"num_class": str(outputs)}
    else:
        objective["reg_loss_param"] = {"scale_pos_weight": "1"}
        if classes:
            base, objective["name"] = 1 / (1 + np.exp(-base)), "binary:logistic"
    offsets = dict(enumerate(bases)) if outputs > 1 else {}
    places = np.argsort(class_order(classes)).tolist() if outputs > 1 else [0]
    spread = sum(np.ptp([leaf.value or 0 for leaf in view.values.values()]) for view in views)
    if not classes and abs(base) > 16 * spread > 0:
        # XGBoost rounds after each tree, so a large base comes last, as a tree of one leaf.
        views.append(view_of({}, {ROOT: Leaf(value=float(_single(base)))}))
        base -= float(_single(base))
    trees, columns = [], {split: [features[name] for name in own] for split, own in names.items()}
    for at, view in enumerate(views):
        tree = _tree(view, offsets.get(at, 0), columns, len(views), sums(at))
        sizes = {"num_deleted": "0", "num_feature": str(len(features))}
        sizes |= {"num_nodes": str(len(tree["parents"])), "size_leaf_vector": "1"}
        trees.append({"id": at, **tree, "tree_param": sizes})
    booster = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, outputs)),
        "tree_info": [places[index % outputs] for index in range(len(trees))],
        "trees": trees,
    }
    learner = {
        "attributes": {},
        "feature_names": list(features),
        "feature_types": [],
        "gradient_booster": {"name": "gbtree", "model": booster},
        "learner_model_param": {
            "base_score": f"{base:.9E}",
            "boost_from_average": "0",
            "num_class": str(outputs if outputs > 1 else 0),
            "num_feature": str(len(features)),
            "num_target": "1",
        },
        "objective": objective,
    }
    return {"learner": learner, "version": [2, 0, 0]}


def _tree(
    tree: OpenView, offset: float, features: dict[Split, list[int]], trees: int, sums: NodeSums
) -> dict[str, Any]:
    """XGBoost wants a right child straight after the left one.

    A text with several spellings has a feature for each, and they are tried one after another.
    """
    gain, cover = sums
    nodes, parents, covers, lines = [(ROOT, 0)], [_NO_PARENT], [cover[ROOT]], []
    for place, (node, spelling) in enumerate(nodes):
        if leaf := tree.values.get(node):
            lines.append((-1, 0, float((leaf.value or 0) + offset), 0))
            continue
        own, yes, no = features[split := tree.splits[node]], (2 * node, 0), (2 * node + 1, 0)
        if split.reading.kind == "text":
            lines.append((len(nodes), own[spelling], 0.5, 1))
            nodes += [(node, spelling + 1) if spelling + 1 < len(own) else no, yes]
            each = cover[2 * node] / len(own)
            covers += [cover[2 * node + 1] + each * (len(own) - spelling - 1), each]
        else:
            bound = float(np.nextafter(_single(float(split.value)), np.float32(_LARGEST)))
            lines.append((len(nodes), own[0], bound, int(split.missing_passes)))
            nodes += [yes, no]
            covers += [cover[2 * node], cover[2 * node + 1]]
        parents += [place] * 2
        if len(nodes) > _MAX_NODES // trees:
            raise past_limit(
                "the model's texts have too many spellings for XGBoost's format",
                "Spell each value in one way, and train again.",
            )
    lefts, columns, bounds, missing_left = zip(*lines, strict=True)
    return {
        "left_children": lefts,
        "right_children": [left + (left > 0) for left in lefts],
        "parents": parents,
        "split_indices": columns,
        "split_conditions": bounds,
        "default_left": missing_left,
        "split_type": [0] * len(nodes),
        "sum_hessian": covers,
        "loss_changes": [float(_single(gain.get(node, 0) * (not later))) for node, later in nodes],
        "base_weights": [0.0] * len(nodes),
        **{f"categories{part}": [] for part in ("", "_nodes", "_segments", "_sizes")},
    }


def _single(number: float) -> np.float32:
    return np.float32(min(max(number, -_LARGEST), _LARGEST))


def _feature_names(splits: Sequence[Split]) -> list[list[str]]:
    """Each split's. A column's name has its party's mark where both parties use it."""

    def unmarked(split: Split) -> list[str]:
        texts = (f"{split.column}={text}" for text in (split.value, *split.spellings))
        return list(texts) if split.reading.kind == "text" else [split.column]

    columns = Counter(column for _, column in {(s.owner, s.column) for s in splits})
    owners = Counter(name for _, name in {(s.owner, n) for s in splits for n in unmarked(s)})
    return [
        [f"{s.owner}:" * (columns[s.column] > 1 or owners[name] > 1) + name for name in unmarked(s)]
        for s in splits
    ]


def _note_limits(splits: Sequence[Split], names: Sequence[str]) -> None:
    numbers = [split for split in splits if split.reading.kind != "text"]
    distinct = {(s.owner, s.column, float(s.value)) for s in numbers}
    singles = Counter((owner, column, _single(value)) for owner, column, value in distinct)
    blurred = {column for (_, column, _), count in singles.items() if count > 1}
    if blurred := blurred | {split.column for split in numbers if _is_blurred(split)}:
        notices.warning(
            "XGBoost reads numbers as 32-bit floats, which cannot keep a threshold apart from the "
            f"values just above it in {listed([quoted(name) for name in sorted(blurred)])}. It may "
            "send such a row the other way. `gcmpc boost predict` reads the file exactly."
        )
    if odd := [quoted(name) for name in names if set(name) & set("[]<")]:
        notices.warning(
            f"XGBoost's DMatrix refuses the [, ] or < in {listed(odd)}. Give it an array with the "
            "features in their order, and predict with validate_features=False."
        )


def _is_blurred(split: Split) -> bool:
    """Whether the next value with as many digits is the same in 32 bits."""
    if not np.isfinite(value := float(split.value)):
        return False
    _, digits, exponent = Decimal(repr(value)).normalize().as_tuple()
    step = 10.0 ** min(int(exponent), 0)
    if split.reading.kind == "date":
        step = 1 if value % _DAY else _DAY
    elif len(digits) > _TYPED_DIGITS:
        step = max(step, _UNTYPED_STEP)
    return bool(_single(value + step) == _single(value))
