"""What servers store: shares, models and checkpoints. A label is the public part of a file."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, cast

import numpy as np
from msgspec import DecodeError, Meta, Struct, field, json
from numpy.typing import NDArray

from gcmpc.bp import architecture, paper
from gcmpc.bp.data.schema import Schema
from gcmpc.errors import InputError, bad_file, printable
from gcmpc.kernel.randomness import Randomness
from gcmpc.progress import notices
from gcmpc.session.saving import Id, Saved, Stamp
from gcmpc.sharing import split
from gcmpc.stored import FilePath, Format, damaged, reading
from gcmpc.table.limits import MAX_CLASSES
from gcmpc.vertical.audit import Audit

#: Files, where a folder stands for those in it.
Paths: TypeAlias = Sequence[FilePath] | FilePath
SharedScheme: TypeAlias = Literal["additive", "paper"]


@dataclass
class Scheme:
    name: SharedScheme
    #: Shares are elements modulo 2^64, or reals. Both take 8 bytes.
    dtype: str
    #: Into a share for each of so many servers.
    split_inputs: Callable[[architecture.Reals, int, Randomness], Any]
    split_targets: Callable[[architecture.Reals, int, Randomness], Any]
    link: architecture.Link
    #: The least number of steps between two writes of a file. That takes some tenths of a second.
    steps_between_writes: int

    def warn(self) -> None:
        if self.name == "paper":
            notices.warning(paper.LEAK)


ADDITIVE = Scheme("additive", "<u8", split, split, "softmax", 32)
PAPER = Scheme("paper", "<f8", paper.split_product, paper.split_sum, "sigmoid", 500)


def scheme_named(name: object) -> Scheme:
    if name not in ("additive", "paper"):
        hint = "Give additive or paper. Only cross-validation takes plain too."
        raise InputError(f"there is no scheme of sharing called '{printable(name)}'", hint)
    return PAPER if name == "paper" else ADDITIVE


class Blueprint(Struct, frozen=True):
    """What all the shares of one training, and the model that comes from them, have in common."""

    scheme: SharedScheme
    servers: Annotated[int, Meta(ge=2, le=architecture.MAX_SERVERS)]
    schema: Id
    inputs: Annotated[int, Meta(ge=1, le=architecture.MAX_INPUTS)]
    classes: Annotated[int, Meta(ge=2, le=MAX_CLASSES)]

    @classmethod
    def of(cls, scheme: SharedScheme, servers: int, schema: Schema) -> "Blueprint":
        return cls(scheme, servers, schema.digest(), len(schema.inputs), len(schema.classes))

    def fits(self, schema: Schema) -> bool:
        return self == Blueprint.of(self.scheme, self.servers, schema)


class ShareLabel(Struct, frozen=True):
    blueprint: Blueprint = field(name="layout")
    sharing: Id
    server: int
    rows: architecture.RowCount

    def __post_init__(self) -> None:
        expect(1 <= self.server <= self.blueprint.servers)


class TableShare(Struct, frozen=True):
    """One server's share of one owner's table. The stamp counts the refreshes that were stored."""

    label: ShareLabel
    stamp: Stamp
    #: A share of the schema. A file of version 1 has the schema itself.
    schema: bytes | Schema
    inputs: memoryview
    targets: memoryview

    def __post_init__(self) -> None:
        blueprint, column_bytes = self.label.blueprint, 8 * self.label.rows
        expect(isinstance(self.schema, bytes) or blueprint.fits(self.schema))
        expect(self.inputs.nbytes == column_bytes * blueprint.inputs)
        expect(self.targets.nbytes == column_bytes * blueprint.classes)


class ModelLabel(Struct, frozen=True):
    blueprint: Blueprint = field(name="layout")
    training: Id
    server: int
    hidden: architecture.Units
    #: Whether the error fell below θ, or None if no θ was given.
    converged: bool | None
    inner: tuple[architecture.Units, ...] = ()
    activation: architecture.Activation = "sigmoid"
    link: architecture.Link = "sigmoid"
    #: Whether two servers trained it alone. They then predict alone too.
    no_dealer: bool = False

    def __post_init__(self) -> None:
        expect(0 <= self.server <= self.blueprint.servers)
        expect(len(self.inner) < architecture.MAX_LAYERS)
        expect(architecture.count_weights(self.widths) <= architecture.MAX_WEIGHTS)
        expect(self.blueprint.scheme == "additive" or not (self.inner or self.no_dealer))

    @property
    def widths(self) -> tuple[int, ...]:
        return self.blueprint.inputs, self.hidden, *self.inner, self.blueprint.classes


class ServerModel(Struct, frozen=True):
    """One server's share of the weights. Server 0's file has neither a schema nor weights."""

    label: ModelLabel
    #: As in a `TableShare`.
    schema: bytes | Schema | None
    weights: bytes
    #: None in a model of release 0.1.0.
    audit: Audit | None = None

    def __post_init__(self) -> None:
        if self.label.server:
            expect(self.schema is not None)
            expect(not isinstance(self.schema, Schema) or self.label.blueprint.fits(self.schema))
            expect(len(self.weights) == 8 * architecture.count_weights(self.label.widths))

    @property
    def share(self) -> NDArray[Any]:
        return np.frombuffer(self.weights, scheme_named(self.label.blueprint.scheme).dtype)


def split_schema(schema: Schema, servers: int, random: Randomness) -> list[bytes]:
    """XOR shares of the schema, padded so that their length says little about its texts."""
    text = json.encode(schema)
    length = 1 << max(len(text), 2048 + 512 * len(schema.inputs)).bit_length()
    masks = random.array((servers - 1, length), np.uint8)
    last = np.frombuffer(text.ljust(length), np.uint8) ^ np.bitwise_xor.reduce(masks)
    return [share.tobytes() for share in (*masks, last)]


def schema_of(models: Iterable[ServerModel]) -> Schema | None:
    """The schema, if these are all the servers' models or an older one holds it in the clear."""
    held = [model for model in models if model.schema is not None]
    if held and isinstance(held[0].schema, Schema):
        return held[0].schema
    if not held or len(held) < (blueprint := held[0].label.blueprint).servers:
        return None
    with suppress(DecodeError, ValueError, TypeError):
        shares = [np.frombuffer(cast(bytes, model.schema), np.uint8) for model in held]
        schema = json.decode(np.bitwise_xor.reduce(shares).tobytes(), type=Schema)
        if blueprint.fits(schema):
            return schema
    raise damaged("the schema in the model files")


def _with_first_defaults(saved: Any) -> Any:
    """Version 1 left out the batch and the epochs that were not given, and had sigmoids only."""
    job = saved["job"]
    if "batch" not in job:  # it is empty, or of the scheme `paper`
        return saved
    rows = int(job["the data"].split()[0].replace(",", ""))
    if job["batch"] == "not given":
        job["batch"] = str(min(max(32, rows // 100), 128))
    if job["max-epochs"] == "not given":
        job["max-epochs"] = str(ceil(60 / max(1, ceil(rows / max(1, int(job["batch"]))))))
    return saved | {"job": job | {"activation": "sigmoid", "holdout": "not given"}}


def same_body(body: Any) -> Any:
    """The next version has only more kinds of value, or new fields with defaults."""
    return body


SHARE = Format("share", 2, TableShare, [same_body])
MODEL = Format("network-model", 3, ServerModel, [same_body, same_body])
CHECKPOINT = Format("network-checkpoint", 2, Saved, [_with_first_defaults])


def expect(holds: bool) -> None:
    """While msgspec decodes, it turns this error into its own, which marks a file as damaged."""
    if not holds:
        raise ValueError("the fields contradict each other")


def as_bytes(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def in_folder(folder: FilePath, server: int, suffix: str) -> Path:
    return Path(folder, f"server{server}.{suffix}")


def starts_with(path: Path, header: str) -> bool:
    """For telling a stored file from a table. It takes nothing from a pipe."""
    if not path.is_file():
        return False
    with reading(path) as file:
        return file.read(len(header)) == header.encode()


def expand(paths: Paths, suffix: str) -> list[Path]:
    files = []
    for path in map(Path, [paths] if isinstance(paths, str | PathLike) else paths):
        found = sorted(path.glob(f"*.{suffix}")) if path.is_dir() else [path]
        if not found:
            raise bad_file(f"the folder {path} holds no .{suffix} file", "Check the path.")
        files += found
    return files
