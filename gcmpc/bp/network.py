"""A network in the clear, opened from every server's model file."""

import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from tokenize import TokenError
from typing import Any, get_args

import numpy as np
from numpy.lib.npyio import NpzFile

from gcmpc.bp import architecture, files, paper
from gcmpc.bp.additive import check_weights, reference
from gcmpc.bp.additive.network import probabilities
from gcmpc.bp.architecture import Activation, Indices, Link, Reals
from gcmpc.bp.data.schema import NumberColumn, Schema
from gcmpc.bp.data.schema_file import MAX_SCHEMA_BYTES, format_schema, parse_schema
from gcmpc.bp.files import ServerModel, scheme_named
from gcmpc.bp.roster import common_training, in_order
from gcmpc.errors import InputError, bad_file
from gcmpc.progress import notices
from gcmpc.sharing import combine
from gcmpc.stored import FilePath, check_version, damaged, reading, writing
from gcmpc.table import as_table

_FORMAT = "gcmpc network"
_VERSION = 3
_LAYERS = ("hidden_weights", "hidden_biases", "output_weights", "output_biases")
_MAX_UNPACKED_BYTES = 8 * architecture.MAX_WEIGHTS + 256 * MAX_SCHEMA_BYTES
_UNREADABLE = (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, MemoryError)
_MALFORMED = (KeyError, ValueError, TypeError, OverflowError, SyntaxError, TokenError)


@dataclass(frozen=True, eq=False)
class Network:
    """The class is the largest of σ(x @ hidden_weights + hidden_biases) @ output_weights +
    output_biases, where x is a row as the schema scales it.

    Each of the `inner` layers, as weights and biases, comes between those two. σ is the
    `activation`, and the `link` makes probabilities of the scores.
    """

    scheme: files.SharedScheme
    schema: Schema
    hidden_weights: Reals
    hidden_biases: Reals
    output_weights: Reals
    output_biases: Reals
    inner: tuple[tuple[Reals, Reals], ...] = ()
    activation: Activation = "sigmoid"
    link: Link = "sigmoid"

    def predict(self, table: Any, *, clip: bool = False, allow_drift: bool = False) -> list[str]:
        """Each row's class, for a data frame, an array or a `Table`."""
        values = self.schema.read_new(as_table(table), clip=clip, allow_drift=allow_drift)
        return [self.schema.classes[index] for index in self.classify(values)]

    def predict_proba(self, table: Any, *, clip: bool = False, allow_drift: bool = False) -> Reals:
        """Each row's probability of each class, in the schema's order."""
        values = self.schema.read_new(as_table(table), clip=clip, allow_drift=allow_drift)
        return probabilities(self.scores(values), self.link)

    def classify(self, values: Reals) -> Indices:
        """The index of the class of each row that the schema has read."""
        return np.asarray(self.scores(values).argmax(1), np.int64)

    @np.errstate(all="ignore")
    def scores(self, values: Reals) -> Reals:
        """The output layer's sums for each row that the schema has read."""
        y = self.schema.scaled(values, self.scheme)
        sigmoid = paper.sigmoid if self.scheme == "paper" else reference.sigmoid
        for weights, biases in [(self.hidden_weights, self.hidden_biases), *self.inner]:
            z = y @ weights + biases
            y = sigmoid(z) if self.activation == "sigmoid" else np.maximum(z, 0)
        return np.asarray(y @ self.output_weights + self.output_biases)

    def save(self, path: FilePath, *, force: bool = False) -> None:
        """Write an .npz file, with all that NumPy alone needs to use the network."""
        scales = np.array([(0.0, 1.0, 0.0, 1.0)] * len(self.schema.inputs))
        for column, place in self.schema.places():
            if isinstance(column, NumberColumn):
                scales[place] = *column.scale(self.scheme), *(column.cut or column.range)
        arrays: Any = dict(zip(("centres", "widths", "lows", "highs"), scales.T, strict=True))
        arrays |= {name: getattr(self, name) for name in _LAYERS}
        for number, layer in enumerate(self.inner, 1):
            arrays |= zip(_inner_names(number), layer, strict=True)
        with writing(path, secret=True, replace=force) as file:
            np.savez(
                file,
                format=_FORMAT,
                version=_VERSION,
                scheme=self.scheme,
                schema=format_schema(self.schema),
                inputs=self.schema.inputs,
                classes=self.schema.classes,
                activation=self.activation,
                link=self.link,
                **arrays,
            )

    @classmethod
    def load(cls, path: FilePath) -> "Network":
        """Read what `save` or `gcmpc bp reveal` wrote."""
        try:
            arrays = _read_arrays(path)
            check_version(path, "network", int(arrays["version"].item()), _VERSION)
            schema = parse_schema(str(arrays["schema"]).encode())
            numbers = [n for n in range(1, architecture.MAX_LAYERS) if _inner_names(n)[0] in arrays]
            names = [_LAYERS[:2], *map(_inner_names, numbers), _LAYERS[2:]]
            layers = [(arrays[w].astype(float), arrays[b].astype(float)) for w, b in names]
            widths = len(schema.inputs), *(len(b) for _, b in layers[:-1]), len(schema.classes)
            expected = [((inputs, units), (units,)) for inputs, units in pairwise(widths)]
            kinds: Any = [str(arrays.get(name, "sigmoid")) for name in ("activation", "link")]
            known = kinds[0] in get_args(Activation) and kinds[1] in get_args(Link)
            if not known or [(w.shape, b.shape) for w, b in layers] != expected:
                raise damaged(path)
            scheme = scheme_named(str(arrays["scheme"])).name
            return cls(scheme, schema, *layers[0], *layers[-1], tuple(layers[1:-1]), *kinds)
        except InputError:
            raise
        except (*_UNREADABLE, *_MALFORMED):
            raise damaged(path) from None


def _inner_names(number: int) -> tuple[str, str]:
    return f"inner_weights_{number}", f"inner_biases_{number}"


def _read_arrays(path: FilePath) -> dict[str, Any]:
    arrays = {}
    with reading(path) as file:
        if file.read(2) == b"PK":
            with zipfile.ZipFile(file) as packed, NpzFile(file, allow_pickle=False) as archive:
                if sum(part.file_size for part in packed.infolist()) > _MAX_UNPACKED_BYTES:
                    raise damaged(path)
                arrays = {name: np.asarray(archive[name]) for name in archive}
    if str(arrays.get("format")) != _FORMAT:
        hint = "A server's model file needs the other servers, as peers or on this machine."
        raise bad_file(f"{path} is not a network that `gcmpc bp reveal` wrote", hint)
    return arrays


def load_models(paths: files.Paths, *, complete: bool = True) -> dict[int, ServerModel]:
    """Models by their server. A `complete` set may lack only server 0's."""
    found, models = files.expand(paths, "model"), {}
    if not found:
        raise bad_file("no model file is given", "Give every server's.")
    for number, path in enumerate(found, 1):
        models[f"{path}" + f" (file {number})" * (found.count(path) > 1)] = files.MODEL.load(path)
    labels = {name: model.label for name, model in models.items()}
    common_training(labels)
    if complete:
        in_order(labels, "model", bad_file)
    return {m.label.server: m for m in sorted(models.values(), key=lambda m: m.label.server)}


def reveal(models: Mapping[int, ServerModel]) -> Network:
    """Open the weights, given every server's model."""
    label, schema = models[1].label, files.schema_of(models.values())
    assert schema is not None
    shares = [model.share for server, model in models.items() if server]
    if (scheme := label.blueprint.scheme) == "paper":
        files.PAPER.warn()
        by_unit = paper.layers(label.widths, np.prod(shares, axis=0)[:, None])
        layers = [np.roll(w[..., 0].T, -1, axis=0) for w in by_unit]
    else:
        layers = architecture.cut(combine(shares), label.widths)
        check_weights(tuple(layers))
    if label.converged is False:
        notices.warning("This model's training did not converge.")
    first, *inner, last = ((w[:-1], w[-1]) for w in layers)
    return Network(scheme, schema, *first, *last, tuple(inner), label.activation, label.link)
