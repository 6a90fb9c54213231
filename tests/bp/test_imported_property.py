"""Generated models of every supported kind, on inputs of everyday sizes, against onnxruntime."""

from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from sklearn import (
    cross_decomposition,
    discriminant_analysis,
    linear_model as linear,
    multiclass,
    multioutput,
    neural_network,
    preprocessing,
    svm,
)
from sklearn.pipeline import make_pipeline

from gcmpc.bp import OnnxModel, RemoteModel
from tests.support import run_sessions

pytestmark = pytest.mark.filterwarnings("ignore")

#: The mean and the spread of a year, a price, an age, a rate, a balance and a concentration.
UNITS = np.array([(2005, 12), (3e5, 1e5), (40, 12), (0.05, 0.02), (0, 5e3), (2e-4, 1e-4)])
SCALERS = [None, preprocessing.StandardScaler(), preprocessing.MinMaxScaler()]
ROWS = 6


def network(kind, activation):
    quick = {"solver": "lbfgs", "alpha": 0.1, "max_iter": 25, "random_state": 0}
    return kind(hidden_layer_sizes=(5, 3), activation=activation, **quick)


ACTIVATIONS = "relu", "tanh", "logistic"
CLASSIFIERS = [
    linear.LogisticRegression(),
    linear.SGDClassifier("log_loss", alpha=0.1, random_state=0),
    linear.RidgeClassifier(1e12),
    discriminant_analysis.LinearDiscriminantAnalysis(),
    svm.LinearSVC(),
    multiclass.OneVsRestClassifier(linear.LogisticRegression()),
    multiclass.OneVsRestClassifier(svm.LinearSVC()),
    *(network(neural_network.MLPClassifier, each) for each in ACTIVATIONS),
]
#: Each with the number of its targets.
REGRESSORS = [
    (linear.LinearRegression(), 1),
    (linear.Ridge(), 2),
    (linear.PoissonRegressor(), 1),
    (linear.GammaRegressor(), 1),
    (cross_decomposition.PLSRegression(), 2),
    (multioutput.MultiOutputRegressor(linear.Lasso()), 2),
    (multioutput.MultiOutputRegressor(network(neural_network.MLPRegressor, "relu")), 2),
    *((network(neural_network.MLPRegressor, each), 1) for each in ACTIVATIONS),
    (network(neural_network.MLPRegressor, "relu"), 2),
]


def everyday(numbers, rows):
    """Three columns, and the same in standard units."""
    (means, spreads), standard = numbers.permutation(UNITS)[:3].T, numbers.normal(size=(rows, 3))
    return np.float32(means + spreads * standard), standard


def both(tmp_path, model, x, proba, **options):
    """Our predictions and probabilities, and onnxruntime's outputs."""
    onnx.save(model, path := tmp_path / "m.onnx")
    runner = onnxruntime.InferenceSession(str(path))

    def client(session):
        found = (model := RemoteModel(session))._ask(x, proba=proba)
        return model.classes_[found.indices] if found.classes else found.indices, found.fractions

    owner = partial(OnnxModel(path, **options).serve, proba=True)
    return *run_sessions(client, owner)[0], runner.run(None, {runner.get_inputs()[0].name: x})


def fitted(seed, model, x, y):
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType

    scaler = None if isinstance(model, svm.LinearSVC) else SCALERS[seed % 3]  # skl2onnx's limit
    model = (make_pipeline(scaler, model) if scaler else model).fit(x, y)
    return convert_sklearn(model, initial_types=[("X", FloatTensorType([None, 3]))])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", range(len(CLASSIFIERS)))
def test_classifiers_from_scikit_learn(tmp_path, kind, seed):
    numbers, model = np.random.default_rng([kind, seed]), CLASSIFIERS[kind]
    x, standard = everyday(numbers, 80)
    names = [np.array([5, 10]), np.array(["x", "y", "z"]), np.arange(3)][(kind + seed) % 3]
    y = names[(standard + numbers.normal(size=(80, 3)) / 2)[:, : len(names)].argmax(1)]
    proba = hasattr(model, "predict_proba")
    classes, fractions, (labels, maps) = both(tmp_path, fitted(seed, model, x, y), x[:ROWS], proba)
    counts = np.ones(ROWS, bool)
    if proba:
        wanted = np.array([[*row.values()] for row in maps])
        counts = np.ptp(np.sort(wanted)[:, -2:], axis=1) > 0  # sigmoids that 32 bits round alike
        np.testing.assert_allclose(fractions[counts], wanted[counts], atol=1e-3)
    assert counts.any()
    assert classes[counts].tolist() == labels[counts].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", range(len(REGRESSORS)))
def test_regressions_from_scikit_learn(tmp_path, kind, seed):
    numbers, (model, targets) = np.random.default_rng([kind, seed]), REGRESSORS[kind]
    x, standard = everyday(numbers, 80)
    # Sigmoids that are fitted to prices get weights so large that the model is refused.
    largest = 5e5 if getattr(model, "activation", "relu") == "relu" else 50
    sizes = np.roll([largest, 3, 1e-4], kind + seed)[:targets]
    y = np.squeeze(sizes * np.exp(standard @ numbers.normal(size=(3, targets)) / 4))
    values, _, [wanted] = both(tmp_path, fitted(seed, model, x, y), x[:ROWS], False)
    wanted = wanted.reshape(ROWS, targets)
    assert values.shape == np.squeeze(wanted).shape
    # In a network, onnxruntime's own 32-bit terms cancel.
    part = 1e-3 if "MLP" in repr(model) else 1e-4
    assert np.all(np.abs(values.reshape(ROWS, -1) - wanted) <= part * np.abs(wanted).max(0))


def built(numbers, x, ending):
    """Up to two hidden layers of any units, and then the nodes of `ending`, which read z."""
    nodes, weights, centres, spreads = [], {}, x.mean(0), x.std(0)

    def node(operator, *constants, **attributes):
        names = [f"c{len(weights) + at}" for at in range(len(constants))]
        weights.update(zip(names, constants, strict=True))
        source = nodes[-1].output[0] if nodes else "x"
        nodes.append(helper.make_node(operator, [source, *names], [f"v{len(nodes)}"], **attributes))

    if numbers.random() < 0.5:
        node("Sub", centres)
        node("Div", spreads)
        centres, spreads = np.zeros(3), np.ones(3)
    for activation in [*numbers.choice(["Relu", "Tanh", "Sigmoid"], numbers.integers(3)), None]:
        w = numbers.normal(size=(3, 3)) / spreads[:, None]
        node("Gemm", w.T, numbers.normal(size=3) - centres @ w, transB=1)
        node(activation or "Identity")
        centres, spreads = np.zeros(3), np.ones(3)
    nodes[-1].output[0], weights["heat"] = "z", 0.3
    for operator, inputs, output, attributes in ending:
        domain = "ai.onnx.ml" if operator == "ZipMap" else ""
        nodes.append(helper.make_node(operator, inputs, [output], domain=domain, **attributes))
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 3])],
        [onnx.ValueInfoProto(name=name) for _, _, name, _ in ending if name.startswith("out")],
        [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


SEEDS = pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))]
)


@SEEDS
def test_a_scaled_softmax_keeps_its_scale_and_labels(tmp_path, seed):
    x, _ = everyday(numbers := np.random.default_rng(seed), ROWS)
    ending = [
        ("ArgMax", ["z"], "out_class", {"axis": 1, "keepdims": 0}),
        ("Div", ["z", "heat"], "hot", {}),
        ("Softmax", ["hot"], "p", {}),
        ("ZipMap", ["p"], "out_map", {"classlabels_strings": ["q", "p", "r"]}),
    ]
    classes, fractions, (index, maps) = both(tmp_path, built(numbers, x, ending), x, True)
    assert classes.tolist() == ["qpr"[at] for at in index]
    np.testing.assert_allclose(fractions, [[row[c] for c in "qpr"] for row in maps], atol=1e-3)


@SEEDS
def test_several_outputs_as_values(tmp_path, seed):
    x, _ = everyday(numbers := np.random.default_rng([seed, 1]), ROWS)
    ending = [(["Identity", "Exp", "Sigmoid", "Relu", "Tanh", "Neg"][seed], ["z"], "out", {})]
    values, _, [wanted] = both(tmp_path, built(numbers, x, ending), x, False, regression=True)
    np.testing.assert_allclose(values, wanted, rtol=1e-4, atol=1e-4)
