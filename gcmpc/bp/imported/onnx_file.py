"""From an ONNX file to a `Dense`."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gcmpc.bp.architecture import MAX_HIDDEN
from gcmpc.bp.imported.dense import MAX_DEPTH, Dense, ModelLayout, in_fixed_point, require
from gcmpc.bp.imported.operators import OPERATORS, Flow, GraphOutput, Unfinished
from gcmpc.errors import InputError, bad_file, printable
from gcmpc.stored import FilePath, reading

_HINT = "It takes linear models and dense networks of ReLU, sigmoid or tanh units, with scalers."
_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_FAULTS = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError)


def load_onnx(path: FilePath, regression: bool = False) -> Dense:
    model = _read(path)
    graph = model.graph
    names = {
        node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"
        for node in graph.node
    }
    if unknown := sorted(names - OPERATORS.keys()):
        listed = ", ".join(printable(name, 40) for name in unknown[:10])
        noun = "operators" if unknown[1:] else "operator"
        raise bad_file(f"gcmpc cannot run {path}: it has the {noun} {listed}", _HINT)
    subject = "its input"
    try:
        with np.errstate(all="ignore"):
            values, columns = _starting_values(graph)
            for node in graph.node:
                subject = f"its operator {node.op_type}"
                arguments = [values[name] if name else None for name in node.input]
                attributes = {field.name: _attribute(field) for field in node.attribute}
                result = OPERATORS[node.op_type](*arguments, **attributes)
                results = result if isinstance(result, tuple) else [result]
                values |= zip(node.output, results, strict=False)
            subject = "its output"
            outputs = [values[output.name] for output in graph.output]
            # Every classifier from skl2onnx has an output for its class.
            known = model.producer_name == "skl2onnx" or "LinearRegressor" in names
            dense = _dense(outputs, columns, regression or known)
            require(dense.layout.is_regression or not regression, "is a class, not a regression's")
            subject = "it"
            return in_fixed_point(dense)
    except _FAULTS as error:
        problem = printable(error, 100) if type(error) is ValueError else "is malformed"
        raise bad_file(f"gcmpc cannot run {path}: {subject} {problem}", _HINT) from None


def _read(path: FilePath) -> Any:
    try:
        import onnx
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise InputError("reading ONNX needs onnx", "Run: pip install 'gcmpc[onnx]'") from None
    with reading(path) as file:
        data = file.read()
    try:
        model = onnx.load_model_from_string(data)
        onnx.load_external_data_for_model(model, str(Path(path).parent))
        require(model.graph.output)
    except (DecodeError, onnx.checker.ValidationError, OSError, ValueError):
        hint = "Export it with skl2onnx or torch.onnx, and keep any .data file beside it."
        raise bad_file(f"{path} is not a whole ONNX model", hint) from None
    return model


def _attribute(field: Any) -> Any:
    from onnx import helper, numpy_helper

    value = helper.get_attribute_value(field)
    return numpy_helper.to_array(value) if field.HasField("t") else value


def _starting_values(graph: Any) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The weights and the inputs, which take the columns in turn, and those columns' names."""
    from onnx import numpy_helper

    values: dict[str, Any] = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    widths, ranks = {}, {}
    for each in (each for each in graph.input if each.name not in values):
        sizes = [dimension.dim_value for dimension in each.type.tensor_type.shape.dim]
        widths[each.name], ranks[each.name] = prod(sizes[1:] or sizes), max(2, len(sizes))
        require(sizes and widths[each.name] > 0, "does not say how many columns it has")
    inputs, start = Flow.identity(sum(widths.values())), 0
    for name, width in widths.items():
        own = inputs.columns(slice(start, start := start + width))
        values[name] = replace(own, rank=ranks[name])
    return values, tuple(widths) if 1 < len(widths) == start else ()


def _dense(values: list[Any], columns: tuple[str, ...], of_values: bool) -> Dense:
    """The class comes first, and with it any probabilities and labels of the same classes."""
    has_class = any(isinstance(each, GraphOutput) and each.is_class for each in values)
    outputs = [
        GraphOutput.of(each) for each in values if not (has_class and isinstance(each, Unfinished))
    ]
    main = next((each for each in outputs if each.is_class), outputs[0])
    related = [each for each in outputs if each is main or each.ranks_as(main)]
    labelled = {each.labels for each in related if each.labels}
    require(len(labelled) < 2, "has two lists of labels")
    labels = next(iter(labelled), None)
    last = max(related, key=lambda each: (not each.is_class, each.ending != "none"))
    width, is_class = last.scores.width, main.is_class or labels is not None
    is_regression = not is_class and (
        width == 1 or last.ending == "exp" or (of_values and last.ending in ("none", "each"))
    )
    if len(related) < len(values) or (is_regression and len(values) > 1):
        require(main.is_class, "has several unrelated parts")
        labels = labels or tuple(range(width))  # so no probabilities are made up for it
    flows = [last.scores]
    while flows[0].before:
        flows.insert(0, flows[0].before)
    require(len(flows) <= MAX_DEPTH, f"comes from more than {MAX_DEPTH} layers")
    require(all(flow.width for flow in flows), "comes from an empty layer")
    widths = len(flows[0].matrix) - 1, *(flow.width for flow in flows)
    require(max(widths) <= MAX_HIDDEN, f"comes from a layer of more than {MAX_HIDDEN:,} units")
    activations = tuple(flow.activation for flow in flows[1:])
    layout = ModelLayout(widths, activations, last.ending, labels, columns, is_regression)
    centres, layers = flows[0].offsets(), [flow.matrix.copy() for flow in flows]
    layers[0][-1] += centres @ layers[0][:-1]
    return Dense(layout, centres, np.ones(len(centres)), layers)
