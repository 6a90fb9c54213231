"""A request's body, and the OpenAPI description of what goes in and out for one model."""

from typing import Any

import msgspec

from gcmpc.service.asker import Asker
from gcmpc.service.rows import Cell

Schema = dict[str, Any]


class Body(msgspec.Struct, forbid_unknown_fields=True):
    id: str | int | list[str | int]
    row: dict[str, Cell] | msgspec.UnsetType = msgspec.UNSET


_PROBLEM = {
    "type": "object",
    "required": ["detail", "hint"],
    "properties": {"detail": {"type": "string"}, "hint": {"type": "string"}},
}
_REFUSALS = {
    401: "The bearer token is missing or wrong.",
    403: "A service with no token was called under another host's name, or by a web page.",
    408: "The body came too slowly.",
    413: "The body is too large.",
    422: "The request is bad. `detail` has the cause.",
    429: "The partner's hourly limit is reached. See Retry-After.",
    503: "The partner is not connected, or too many requests are waiting.",
}
_CELLS: dict[str, Schema] = {
    "number": {"type": ["number", "string", "null"], "examples": [1.5]},
    "date": {"type": ["string", "null"], "examples": ["2024-12-31"]},
    "text": {"type": ["string", "number", "boolean", "null"], "examples": ["text"]},
}


def refusals(*statuses: int) -> dict[int | str, Schema]:
    return {status: _content(_REFUSALS[status], _PROBLEM) for status in statuses}


def responses(asker: Asker) -> dict[int | str, Schema]:
    classes, numbers = asker.served.model.classes, {"additionalProperties": {"type": "number"}}
    properties: Schema = {"matched": {"type": "boolean"}, "prediction": {"type": "number"}}
    if classes:
        properties["prediction"] = {"type": "string", "enum": list(classes)}
        properties["proba"] = {"type": "object", **numbers}
    if asker.served.explain:
        properties["why"] = {"type": "object", **numbers}
    answer = {"type": "object", "required": ["matched"], "properties": properties}
    about = "The answer. For an unknown identifier it has only `matched`, which is false."
    return {200: _content(about, answer), **refusals(*_REFUSALS)}


def request_body(asker: Asker) -> Schema:
    readings, count = asker.reader.readings, len(asker.reader.key.columns)
    part = {"type": ["string", "integer"], "minLength": 1}
    parts = {"type": "array", "items": part, "minItems": count, "maxItems": count}
    row = {
        "type": "object",
        "required": list(readings),
        "properties": {name: _CELLS[like.kind] for name, like in readings.items()},
        "additionalProperties": {"type": _CELLS["text"]["type"]},
    }
    body = {
        "type": "object",
        "required": ["id", "row"] if readings and not asker.table else ["id"],
        "properties": {"id": parts if count > 1 else {"anyOf": [part, parts]}, "row": row},
        "additionalProperties": False,
    }
    about = "The applicant's identifier, and this party's own cells. A missing cell is null."
    return {"required": True, **_content(about, body)}


def _content(description: str, schema: Schema) -> Schema:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
