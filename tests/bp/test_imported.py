"""`infer`, against onnxruntime."""

import random
from functools import partial

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy.special import log_expit, softmax
from sklearn import linear_model, neural_network, preprocessing, svm
from sklearn.pipeline import make_pipeline

from gcmpc import InputError, PeerError
from gcmpc.bp import OnnxModel, RemoteModel
from gcmpc.sharing import Party
from tests.sharing.support import spy
from tests.support import mutations, run_cli, run_sessions

pytestmark = pytest.mark.filterwarnings("ignore")
numbers = np.random.default_rng(0)
CODES = np.arange(60) % 3
# Columns in units as far apart as a salary, a concentration and a year.
X = (
    (numbers.normal(size=(60, 3)) + 2 * np.eye(3)[CODES]) * [3e4, 1e-4, 5] + [5e4, 0, 2000]
).astype("f")
Y = np.array(["x", "y", "z"])[CODES]


def mlp(activation, kind=neural_network.MLPClassifier):
    return kind(
        hidden_layer_sizes=(6, 4),
        activation=activation,
        solver="lbfgs",
        alpha=1,
        max_iter=30,
        random_state=0,
    )


def graph(path, nodes, width, **weights):
    """A file as PyTorch writes one, from x to y."""
    ports = [
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, s)]
        for n, s in [("x", [None, width]), ("y", None)]
    ]
    stored = [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()]
    made = [helper.make_node(op, ins.split(), [out], **more) for op, ins, out, more in nodes]
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(
        helper.make_model(
            helper.make_graph(made, "g", *ports, stored), opset_imports=opsets, ir_version=8
        ),
        path,
    )
    return path


def dense(path, scale=1):
    shapes = {"w": (5, 3), "b": 5, "v": (4, 5), "gain": 5, "shift": 5, "mean": 5}
    weights = {name: scale * numbers.normal(size=shape) for name, shape in shapes.items()}
    nodes = [
        ("Flatten", "x", "flat", {}),
        ("Gemm", "flat w b", "z", {"transB": 1}),
        ("BatchNormalization", "z gain shift mean variance", "n", {}),
        ("Relu", "n", "h", {}),
        ("Gemm", "h v", "y", {"transB": 1, "alpha": 0.5}),
    ]
    return graph(path, nodes, 3, variance=np.arange(1, 6), **weights)


def expected(path, x):
    runner = onnxruntime.InferenceSession(str(path))
    return runner.run(None, {runner.get_inputs()[0].name: np.float32(x)})


def inferred(path, x, method="predict", **options):
    def client(session):
        return getattr(RemoteModel(session), method)(x)

    owner = partial(OnnxModel(path, **options).serve, proba=True)
    results = run_sessions(client, owner, errors=True)
    for result in results:  # the client's error first, as both may stop at once
        if isinstance(result, Exception):
            raise result
    return results[0]


def exported(path, model, y, scaler=preprocessing.StandardScaler):
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType

    fitted = (make_pipeline(scaler(), model) if scaler else model).fit(X, y)
    onnx.save(convert_sklearn(fitted, initial_types=[("X", FloatTensorType([None, 3]))]), path)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("y", [Y, 5 * (CODES > 0)], ids=["three", "two"])
@pytest.mark.parametrize(
    ("model", "scaler"),
    [
        (mlp("relu"), preprocessing.StandardScaler),
        (mlp("tanh"), preprocessing.MinMaxScaler),
        (mlp("logistic"), preprocessing.RobustScaler),
        (linear_model.LogisticRegression(), preprocessing.StandardScaler),
        (linear_model.SGDClassifier("log_loss", alpha=0.1), preprocessing.StandardScaler),
        (linear_model.SGDClassifier(), preprocessing.StandardScaler),
        (linear_model.RidgeClassifier(), preprocessing.MaxAbsScaler),
        (svm.LinearSVC(), None),
    ],
    ids=lambda each: type(each).__name__,
)
def test_scikit_learns_classifiers(tmp_path, model, scaler, y):
    path = exported(tmp_path / "m.onnx", model, y, scaler)
    labels, fractions = expected(path, X[:12])
    assert inferred(path, X[:12]).tolist() == labels.tolist()
    if hasattr(model, "predict_proba"):
        wanted = [[*row.values()] for row in fractions]
        np.testing.assert_allclose(inferred(path, X[:12], "predict_proba"), wanted, atol=2e-3)
    else:
        with pytest.raises(InputError, match="no probabilities"):
            inferred(path, X[:1], "predict_proba")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "unit"), [(linear_model.Ridge(), 1e4), (mlp("relu", neural_network.MLPRegressor), 10)]
)
def test_a_regression_gives_its_value(tmp_path, model, unit):
    path = exported(tmp_path / "m.onnx", model, unit * (20 + CODES))
    np.testing.assert_allclose(inferred(path, X[:9]), expected(path, X[:9])[0][:, 0], rtol=1e-3)


def test_a_network_without_labels_gives_the_largest_output(tmp_path):
    path, x = dense(tmp_path / "m.onnx"), numbers.normal(size=(20, 3))
    [scores] = expected(path, x)
    assert inferred(path, x).tolist() == scores.argmax(1).tolist()
    np.testing.assert_allclose(inferred(path, x, "predict_proba"), softmax(scores, 1), atol=1e-3)


def whole(name, value):
    return "Constant", "", name, {"value": numpy_helper.from_array(np.int64(value))}


COUNTS = [whole("first", 0), whole("zeros", [0]), whole("rest", [-1])]
ROWS = [*COUNTS, ("Shape", "x", "shape", {}), ("Gather", "shape first", "rows", {})]


@pytest.mark.parametrize(
    "nodes",
    [
        [  # x.view(x.size(0), -1)
            *ROWS,
            ("Unsqueeze", "rows zeros", "listed", {}),
            ("Concat", "listed rest", "sizes", {"axis": 0}),
            ("Reshape", "x sizes", "flat", {}),
            ("MatMul", "flat w", "y", {}),
        ],
        [  # z.flatten()
            *COUNTS,
            ("MatMul", "x w", "z", {}),
            ("Shape", "z", "shape", {}),
            ("Slice", "shape zeros zeros zeros", "none", {}),
            ("Concat", "none rest", "sizes", {"axis": 0}),
            ("Reshape", "z sizes", "y", {}),
        ],
        [*COUNTS, ("MatMul", "x w", "z", {}), ("Gather", "z first", "y", {"axis": 1})],  # z[:, 0]
    ],
)
def test_the_reshapings_that_pytorch_spells_out(tmp_path, nodes):
    path = graph(tmp_path / "m.onnx", nodes, 3, w=[[1], [-2], [3]])
    x = np.arange(12).reshape(4, 3) ** 2
    np.testing.assert_allclose(inferred(path, x), expected(path, x)[0].ravel(), atol=1e-2)


def test_sigmoids_that_are_all_tiny_keep_their_proportions(tmp_path):
    """As an `SGDClassifier`'s are, for a row that lies far from every class."""
    x = np.array([[-30, -20, -21], [-17, -15, -40], [-900, -902, -950], [-3, 1, 20]])
    path = graph(
        tmp_path / "m.onnx",
        [("Sigmoid", "x", "p", {}), ("Normalizer", "p", "y", {"norm": "L1"})],
        3,
    )
    np.testing.assert_allclose(
        inferred(path, x, "predict_proba"), softmax(log_expit(x), 1), atol=1e-3
    )


def test_a_regression_keeps_the_digits_of_tiny_and_huge_targets(tmp_path):
    path = graph(tmp_path / "m.onnx", [("MatMul", "x w", "y", {})], 1, w=[[1e-12, 3000]])
    x = [[3], [-4e7]]
    np.testing.assert_allclose(inferred(path, x, regression=True), expected(path, x)[0], 1e-5)


@pytest.mark.parametrize(("last", "method"), [("Softmax", "predict_proba"), ("Sigmoid", "predict")])
def test_probabilities_need_the_owners_consent(tmp_path, last, method):
    nodes = [("MatMul", "x w", "z", {}), (last, "z", "y", {})]
    path = graph(tmp_path / "m.onnx", nodes, 1, w=[[1, 2]] if last == "Softmax" else [[1]])
    errors = run_sessions(
        lambda session: getattr(RemoteModel(session), method)([[1]]),
        OnnxModel(path).serve,
        errors=True,
    )
    assert [error.message for error in errors] == ["b does not allow probabilities"] * 2


@pytest.mark.parametrize("size", [1e11, -(2.0**42), 2.0**47])
def test_an_overflow_is_reported_to_the_client_alone(tmp_path, monkeypatch, size):
    path, revealed = dense(tmp_path / "m.onnx"), spy(monkeypatch, Party, "reveal")

    def client(session):
        RemoteModel(session).predict_proba([[1, 2, 3], [size, 0, 0]])

    error, rows = run_sessions(client, partial(OnnxModel(path).serve, proba=True), errors=True)
    assert (rows, "first row 2, would overflow" in error.message) == (2, True)
    [opened] = [value for _, value in revealed[None] if value is not None]
    assert opened[1].tolist() == [-1] * 5


def test_the_client_opens_the_class_alone_and_lengths_show_only_sizes(tmp_path, monkeypatch):
    revealed = spy(monkeypatch, Party, "reveal")

    def lengths(scale):
        def client(session):
            RemoteModel(session).predict(scale * numbers.normal(size=(4, 3)))
            return session.channel.lengths

        return run_sessions(
            client, OnnxModel(dense(tmp_path / "m.onnx", scale)).serve, record=True
        )[0]

    assert lengths(0.01) == lengths(3)
    assert [value.shape for _, value in revealed[None] if value is not None] == [(4, 1)] * 2


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([("Erf", "x", "z", {}), ("Conv", "z w", "y", {})], "operators Conv, Erf"),
        ([("Relu", "x", "z", {}), ("Add", "x z", "y", {})], "Add joins two values"),
        ([("Softmax", "x", "y", {"axis": 0})], "Softmax takes another axis"),
        ([("Softmax", "x", "z", {}), ("MatMul", "z w", "y", {})], "MatMul is used"),
        ([("Exp", "x", "z", {}), ("Neg", "z", "y", {})], "result of Exp"),
        ([("Cast", "x", "y", {"to": 7})], "Cast makes"),
        ([("Div", "x zero", "y", {})], "not finite"),
        ([*ROWS, ("Cast", "rows", "n", {"to": 1}), ("Div", "x n", "y", {})], "number of rows"),
        ([*COUNTS, ("Gather", "x first", "y", {"axis": 0})], "Gather takes another axis"),
        ([*COUNTS, ("Slice", "x zeros rest", "y", {})], "Slice takes another axis"),
        ([("LogSoftmax", "x", "z", {}), ("Normalizer", "z", "y", {"norm": "L1"})], "Normalizer is"),
        (
            [("Sigmoid", "x", "z", {}), ("Mul", "z huge", "s", {}), ("Softmax", "s", "y", {})],
            "magnify its rounding errors",
        ),
    ],
)
def test_other_models_are_refused_by_name(tmp_path, nodes, message):
    with pytest.raises(InputError, match=message):
        OnnxModel(graph(tmp_path / "m.onnx", nodes, 3, w=np.eye(3), zero=0, huge=1e5))


def test_a_damaged_file_is_refused_or_read(tmp_path):
    path, refused = dense(tmp_path / "m.onnx"), 0
    for data in mutations(path.read_bytes(), random.Random(0), 300):
        path.write_bytes(data)
        try:
            OnnxModel(path)
        except InputError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("x", "message"),
    [([[1, 2]], "takes 3 columns"), ([[1, np.nan, 2]], "no number"), ([[1e300, 0, 0]], "overflow")],
)
def test_bad_rows_are_refused(tmp_path, x, message):
    with pytest.raises(InputError, match=message):
        inferred(dense(tmp_path / "m.onnx"), x)


def by_name(tmp_path):
    """A model from a data frame, its columns, and onnxruntime's classes."""
    from skl2onnx import to_onnx

    frame = pd.DataFrame(X, columns=["Salary (net)", "2nd dose", "year"])
    model = make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression())
    onnx.save(to_onnx(model.fit(frame, Y), frame[:1]), path := tmp_path / "m.onnx")
    runner = onnxruntime.InferenceSession(str(path))
    feed = {each.name: X[:, [place]] for place, each in enumerate(runner.get_inputs())}
    return path, X.T, runner.run(None, feed)[0].tolist()


def test_named_inputs_are_found_in_any_order(tmp_path, caplog):
    path, (salary, dose, year), classes = by_name(tmp_path)
    shuffled = {"YEAR": year, "other": dose, "salary (net)": salary, "2nd_dose": dose}
    assert inferred(path, shuffled).tolist() == inferred(path, X).tolist() == classes
    assert "order" not in caplog.text
    with pytest.raises(InputError, match="none alone is named 'Salary__net_'"):
        inferred(path, {"year": year, "pay": salary, "2nd dose": dose})


def test_columns_that_are_taken_by_position_draw_a_notice(tmp_path, caplog):
    path, (salary, dose, year), classes = by_name(tmp_path)
    renamed = {"pay": salary, "dose": dose, "year": year}
    assert inferred(path, renamed).tolist() == classes
    assert "order: 'pay', 'dose', 'year'. The model names its inputs 'Salary__net_'" in caplog.text
    inferred(dense(path), {name: [1] for name in renamed})
    assert "does not name its inputs" in caplog.text


def test_two_owners_are_refused(tmp_path):
    with pytest.raises(PeerError, match="both parties have a model"):
        run_sessions(*[OnnxModel(dense(tmp_path / "m.onnx")).serve] * 2)


@pytest.mark.slow
def test_the_command(tmp_path):
    [scores] = expected(dense(tmp_path / "m.onnx"), [[1, 2, 3], [-4, 0, 0.5]])
    (tmp_path / "t.csv").write_text("id,p,q,r\n007,1,2,3\nb,-4,0,0.5\n")
    command = "bp infer t.csv --model m.onnx --local --id id --proba --out out.csv --json"
    result = run_cli(*command.split(), cwd=tmp_path).json
    assert (result["predictions"], result["layers"]) == (scores.argmax(1).tolist(), [3, 5, 4])
    assert result["parties"]["b"].keys() == {"rows", "cost"}
    header, first, _ = (tmp_path / "out.csv").read_text().splitlines()
    assert (header, first[:4]) == ("id,prediction,proba_0,proba_1,proba_2,proba_3", "007,")
