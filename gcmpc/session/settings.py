"""The comparison of what the parties must have in common, before any data moves."""

import hashlib
import json
import re
from collections.abc import Mapping
from enum import Enum
from typing import Annotated, Any

import msgspec

from gcmpc.errors import Failure, PeerError, printable, spelled
from gcmpc.net.channel import Channel

MAX_SETTINGS = 1 << 17

_SHOWN_CHARACTERS = 100
_SHOWN_DIFFERENCES = 8
_NOT_GIVEN = "null"


class CommonSettings(msgspec.Struct):
    command: str
    #: As JSON, so that equal values are equal text.
    values: Annotated[dict[str, str], msgspec.Meta(max_length=MAX_SETTINGS)]


def agree(channels: Mapping[str, Channel], command: str, settings: Mapping[str, object]) -> None:
    values = {name: _as_text(value) for name, value in settings.items()}
    own = CommonSettings(command, values)
    for channel in channels.values():
        channel.send(own)
    # Everything is read before anything is judged, so that each party can name the difference.
    received = {peer: channel.receive(CommonSettings) for peer, channel in channels.items()}
    for peer, theirs in received.items():
        if theirs.command != command:
            raise disagreement(peer, {"the command": (command, theirs.command)})
        pairs = {
            name: (values.get(name, _NOT_GIVEN), theirs.values.get(name, _NOT_GIVEN))
            for name in values | theirs.values
        }
        differences = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
        if differences:
            raise disagreement(peer, differences)


def disagreement(
    peer: str,
    differences: Mapping[str, tuple[str, str]],
    hint: str = "Agree on one value, and start all parties again.",
) -> PeerError:
    parts = [
        f"{_shown(spelled(name))} is {_shown(here)} here and {_shown(there)} at {peer}"
        for name, (here, there) in list(differences.items())[:_SHOWN_DIFFERENCES]
    ]
    return PeerError(f"the parties disagree: {'; '.join(parts)}", hint, kind=Failure.DISAGREEMENT)


def _shown(text: str) -> str:
    return "not given" if text == _NOT_GIVEN else printable(text, _SHOWN_CHARACTERS)


def _as_text(value: object) -> str:
    """Equal values give equal text. A long one is cut, and ends in the digest of the whole."""
    text = _json(value)
    if len(text) > _SHOWN_CHARACTERS:
        digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
        text = f"{text[: _SHOWN_CHARACTERS // 2]}… with the digest {digest}"
    return printable(text)


def _json(value: object) -> str:
    return json.dumps(_with_text_keys(value), sort_keys=True, ensure_ascii=False, default=_plain)


def _with_text_keys(value: object) -> object:
    if isinstance(value, dict):
        return {k if isinstance(k, str) else _json(k): _with_text_keys(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_text_keys, value))
    return value


def _plain(value: Any) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return sorted(value, key=_json)
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))  # addresses differ between processes
