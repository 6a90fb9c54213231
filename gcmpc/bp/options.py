"""The settings of a training as a user gives them, and each scheme's defaults for the rest."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Integral, Real
from typing import Any

from gcmpc.bp.additive.recipe import Settings, Sizes, as_layers
from gcmpc.bp.architecture import MAX_HIDDEN, MAX_WEIGHTS, Indices, check_numbers, count_weights
from gcmpc.bp.paper import TrackPlan
from gcmpc.bp.parameters import NetworkParameters
from gcmpc.errors import InputError, printable
from gcmpc.settings import Values
from gcmpc.vertical.settings import check_size

#: The paper's settings. Its θ is 0.03 for two of its data sets, and 0.04 for the other two.
_PAPER = {"hidden": 10, "rate": 0.01, "max_epochs": 50000, "stop_below": 0.04, "refresh_every": 100}
_REALS = ("rate", "momentum", "stop_below", "holdout")
_MAX_COUNT = 1_000_000_000


@dataclass
class Options(NetworkParameters):
    """Checked against the bounds that hold for every scheme."""

    def __post_init__(self) -> None:
        for name, value in self._given().items():
            if name != "activation":
                setattr(self, name, _units(value) if name == "hidden" else _number(name, value))
        self.additive()  # its bounds hold for every scheme

    def resumed(self, saved: Mapping[str, str]) -> "Options":
        """With the settings that are not given taken from a checkpoint's texts."""
        found: dict[str, Any] = {}
        for name in asdict(self).keys() - self._given().keys():
            if (text := saved.get(name.replace("_", "-"), "not given")) != "not given":
                read = str if name in ("hidden", "activation") else float if name in _REALS else int
                try:
                    found[name] = read(text)
                except ValueError:
                    raise InputError(f"the checkpoint's ⟦{name}⟧ is no number") from None
        return replace(self, **found)

    def additive(self) -> Settings:
        never = {"stop_below": self.stop_below or None, "holdout": self.holdout or None}
        given: dict[str, Any] = {"hidden": None} | self._given() | never
        return Settings(**given)

    def suited(self, sizes: Sizes) -> Settings:
        """With every default filled in. A job that is too large is refused."""
        check_numbers(sizes.rows, sizes.features + sizes.classes)
        settings = self.additive().suited(sizes)
        weights = count_weights(settings.widths(sizes))
        check_size("weights", weights, MAX_WEIGHTS, "Give a smaller ⟦hidden⟧.")
        return settings

    def plan(self, sizes: Sizes, rows: Indices) -> TrackPlan:
        """For `paper` and `plain`, with so many rows in each track."""
        settings = self.paper()
        widths = Options(hidden=settings.pop("hidden")).suited(sizes).widths(sizes)
        return TrackPlan(widths, rows, **settings)

    def paper(self) -> dict[str, Any]:
        """Every setting of `paper` and `plain`, with its default filled in."""
        given = self._given()
        if given.pop("activation", "sigmoid") != "sigmoid" or isinstance(self.hidden, tuple):
            problem = "the schemes paper and plain have one hidden layer of sigmoid units"
            raise InputError(problem, "Give one number as ⟦hidden⟧, and leave out ⟦activation⟧.")
        if name := min(given.keys() - _PAPER.keys(), default=None):
            raise InputError(f"the schemes paper and plain have no {name}", f"Leave out ⟦{name}⟧.")
        return _PAPER | given

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


def as_text(settings: Mapping[str, Any]) -> dict[str, Any]:
    """As the parties compare them, and as a checkpoint keeps them."""
    return {name.replace("_", "-"): value for name, value in as_values(settings).items()}


def as_values(settings: Mapping[str, Any]) -> Values:
    """As the record for auditors keeps them."""
    return {**settings, "hidden": ",".join(map(str, as_layers(settings["hidden"] or ())))}


def _number(name: str, value: Any) -> int | float:
    real = name in _REALS
    if not issubclass(type(value), Real if real else Integral) or abs(value) > _MAX_COUNT:
        hint = f"Give a {'' if real else 'whole '}number of at most {_MAX_COUNT:,}."
        raise InputError(f"⟦{name}⟧ is {printable(repr(value), 40)}", hint)
    return float(value) if real else int(value)


def _units(given: Any) -> int | tuple[int, ...]:
    if isinstance(given, str):
        parts = [part.strip() for part in given.split(",")]
        given = [int(part) if part.isdecimal() and len(part) < 20 else part for part in parts]
    each = given if isinstance(given, Iterable) else [given]
    layers = [int(_number("hidden", units)) for units in each]
    check_size("hidden units", max(layers, default=0), MAX_HIDDEN, "Give a smaller ⟦hidden⟧.")
    return layers[0] if len(layers) == 1 else tuple(layers)
