"""An open model in XGBoost's JSON schema, where a row goes left if its value is below a bound."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

from gcmpc.progress import notices
from gcmpc.table.limits import listed, quoted

if TYPE_CHECKING:
    from gcmpc.boost.open_model import OpenModel, OpenTree, Test

_LARGEST = float(np.finfo(np.float32).max)
_NO_PARENT = 2**31 - 1
_DAY = 86_400
#: A number with more digits was not typed, and its neighbours are taken to be this far off.
_TYPED_DIGITS, _UNTYPED_STEP = 12, 1e-4


def document(model: "OpenModel") -> dict[str, Any]:
    names = _feature_names(model.tests)
    features = {name: at for at, name in enumerate(dict.fromkeys(names))} or {"unused": 0}
    splits = [(features[name], test) for name, test in zip(names, model.tests, strict=True)]
    _note_limits(model.tests, list(features))
    outputs, unit = len(model.base), model.units.unit
    base = model.units.centre + model.base[0] * unit
    objective: dict[str, Any] = {"name": "reg:squarederror"}
    if outputs > 1:  # the base scores go into the first trees, since not every XGBoost takes many
        base, objective = 0, {"name": "multi:softprob"}
        objective["softmax_multiclass_param"] = {"num_class": str(outputs)}
    else:
        objective["reg_loss_param"] = {"scale_pos_weight": "1"}
        if model.classes:
            base, objective["name"] = 1 / (1 + np.exp(-base)), "binary:logistic"
    offsets = dict(enumerate(model.base)) if outputs > 1 else {}
    trees = [
        {"id": index, **_tree(tree, splits, offsets.get(index, 0), unit, len(features))}
        for index, tree in enumerate(model.trees)
    ]
    booster = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, outputs)),
        "tree_info": [index % outputs for index in range(len(trees))],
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
    tree: "OpenTree", splits: Sequence[tuple[int, "Test"]], offset: int, unit: float, features: int
) -> dict[str, Any]:
    """XGBoost wants a right child straight after the left one."""
    nodes, parents, inner = [0], [_NO_PARENT], len(tree.tests)
    lefts, columns, bounds, gaps_left = [], [], [], []
    for place, node in enumerate(nodes):
        if node >= inner or (at := tree.tests[node]) is None:
            while node < inner:
                node = 2 * node + 1
            left, column, gaps, bound = -1, 0, False, (tree.leaves[node - inner] + offset) * unit
        else:
            (column, test), left = splits[at], len(nodes)
            is_text, children = test.reading.kind == "text", [2 * node + 1, 2 * node + 2]
            nodes += children[::-1] if is_text else children
            parents += [place] * 2
            bound, gaps = (0.5, True) if is_text else (_bound(float(test.value)), test.gaps_pass)
        lefts.append(left)
        columns.append(column)
        bounds.append(float(bound))
        gaps_left.append(int(gaps))
    unknown = [0.0] * len(nodes)  # sums and gains are never opened
    sizes = {"num_deleted": 0, "num_feature": features, "num_nodes": len(nodes)}
    return {
        "left_children": lefts,
        "right_children": [left + (left > 0) for left in lefts],
        "parents": parents,
        "split_indices": columns,
        "split_conditions": bounds,
        "default_left": gaps_left,
        "split_type": [0] * len(nodes),
        **dict.fromkeys(("base_weights", "loss_changes", "sum_hessian"), unknown),
        **{f"categories{part}": [] for part in ("", "_nodes", "_segments", "_sizes")},
        "tree_param": {name: str(size) for name, size in sizes.items()} | {"size_leaf_vector": "1"},
    }


def _single(number: float) -> np.float32:
    return np.float32(min(max(number, -_LARGEST), _LARGEST))


def _bound(threshold: float) -> float:
    return float(np.nextafter(_single(threshold), np.float32(_LARGEST)))


def _feature_names(tests: Sequence["Test"]) -> list[str]:
    """A column's name has its party's mark where both parties use it."""
    names = [t.column + f"={t.value}" * (t.reading.kind == "text") for t in tests]
    pairs = list(zip(tests, names, strict=True))
    columns = Counter(column for _, column in {(t.owner, t.column) for t in tests})
    owners = Counter(name for _, name in {(t.owner, name) for t, name in pairs})
    return [f"{t.owner}:" * (columns[t.column] > 1 or owners[name] > 1) + name for t, name in pairs]


def _note_limits(tests: Sequence["Test"], names: Sequence[str]) -> None:
    numbers = [test for test in tests if test.reading.kind != "text"]
    distinct = {(t.owner, t.column, float(t.value)) for t in numbers}
    singles = Counter((owner, column, _single(value)) for owner, column, value in distinct)
    blurred = {column for (_, column, _), count in singles.items() if count > 1}
    if blurred := blurred | {test.column for test in numbers if _is_blurred(test)}:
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


def _is_blurred(test: "Test") -> bool:
    """Whether the next value with as many digits is the same in 32 bits."""
    if not np.isfinite(value := float(test.value)):
        return False
    _, digits, exponent = Decimal(repr(value)).normalize().as_tuple()
    step = 10.0 ** min(int(exponent), 0)
    if test.reading.kind == "date":
        step = 1 if value % _DAY else _DAY
    elif len(digits) > _TYPED_DIGITS:
        step = max(step, _UNTYPED_STEP)
    return bool(_single(value + step) == _single(value))
