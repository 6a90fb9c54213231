"""The types that go in and out, from which msgspec and FastAPI make the OpenAPI description."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec
import numpy as np
from msgspec import UNSET, Meta, UnsetType

from gcmpc.service.served import Cell, Reader

Json = dict[str, Any]


class Applicant(msgspec.Struct, forbid_unknown_fields=True):
    id: str | int | list[str | int]
    row: dict[str, Cell] | UnsetType = UNSET


class Refusal(TypedDict):
    detail: str
    hint: str


_REFUSALS = {
    401: "The bearer token is missing or wrong.",
    403: "A service with no token was called through a proxy, by a web page or by another name.",
    408: "The body came too slowly.",
    413: "The body is too large.",
    422: "The request is bad. `detail` has the cause.",
    429: "The partner's hourly limit is reached. See Retry-After.",
    503: "The partner is not connected, or too many requests are waiting.",
}
_CELLS = {
    "number": Annotated[float | str | None, Meta(examples=[1.5])],
    "date": Annotated[str | None, Meta(examples=["2024-12-31"])],
    "text": Annotated[Cell, Meta(examples=["text"])],
}
_REFERENCE = "#/components/schemas/{name}"


def refusals(*statuses: int) -> dict[int | str, Json]:
    refusal = {"$ref": _REFERENCE.format(name="Refusal")}
    return {status: _content(_REFUSALS[status], refusal) for status in statuses}


def for_model(reader: Reader) -> tuple[Json, Json, Json]:
    """The request and the answer, with this model's columns and classes, and the named schemas."""
    served, readings = reader.served, reader.served.readings
    record: Any = TypedDict  # whose fields are known only now
    row = record("Row", {name: _CELLS[like.kind] for name, like in readings.items()})
    is_needed = readings and not len(reader)
    fields = [("row", row) if is_needed else ("row", row, UNSET)]
    request = msgspec.defstruct("Request", fields, bases=(Applicant,))
    classes: Any = Literal[tuple(served.model.classes)] if served.model.classes else float
    parts: dict[str, Any] = {"matched": bool, "model": str, "prediction": NotRequired[classes]}
    for name, is_given in ("proba", served.proba), ("why", served.asked.explain):
        parts |= {name: NotRequired[dict[str, float]]} if is_given else {}
    if served.proba and served.model.points_of(np.zeros(0)) is not None:
        parts["points"] = NotRequired[float]
    parts |= {"reasons": NotRequired[list[str]]} if served.asked.reasons else {}
    types = request, record("Answer", parts), Refusal
    (asked, answered, _), schemas = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    return (
        _content("The identifier, and this party's own cells.", asked) | {"required": True},
        _content("An unknown identifier is answered from own columns, or not at all.", answered),
        schemas,
    )


def _content(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
