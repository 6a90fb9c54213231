"""The settings of a training as a user gives them, and each scheme's defaults for the rest."""

from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Any

from gcmpc.bp import additive
from gcmpc.bp.limits import MAX_COUNT, MAX_HIDDEN, MAX_WEIGHTS, check_limit
from gcmpc.bp.parameters import Parameters
from gcmpc.bp.tracks import Indices, Plan, Shape
from gcmpc.errors import InputError, printable
from gcmpc.settings import taken_from

#: The paper's settings. Its θ is 0.03 for two of its data sets, and 0.04 for the other two.
_PAPER = {"rate": 0.01, "max_epochs": 50_000, "stop_below": 0.04, "refresh_every": 100}
_REALS = ("rate", "momentum", "stop_below")


@dataclass
class Options(Parameters):
    """Checked against the bounds that hold for every scheme."""

    @classmethod
    def given(cls, parameters: Parameters) -> "Options":
        return taken_from(parameters, cls)

    def __post_init__(self) -> None:
        for name, value in self._given().items():
            real = name in _REALS
            is_number = isinstance(value, Real if real else Integral)
            if not is_number or abs(value) > MAX_COUNT:
                raise InputError(
                    f"⟦{name}⟧ is {printable(repr(value), 40)}",
                    f"Give a {'' if real else 'whole '}number of at most {MAX_COUNT:,}.",
                )
            setattr(self, name, float(value) if real else int(value))
        check_limit("hidden units", self.hidden, MAX_HIDDEN, "Give a smaller ⟦hidden⟧.")
        self.additive()  # its bounds hold for every scheme

    def additive(self) -> additive.Settings:
        given = self._given()
        given["stop_below"] = self.stop_below or None
        return additive.Settings(**given)

    def plan(self, shape: Shape, rows: Indices) -> Plan:
        return Plan(shape, rows, **{k: v for k, v in self.paper().items() if k != "hidden"})

    def paper(self) -> dict[str, Any]:
        """Every setting of `paper` and `plain`, with its default filled in."""
        given = self._given()
        if foreign := sorted(given.keys() - {"hidden", *_PAPER}):
            raise InputError(
                f"the schemes paper and plain have no {foreign[0]}: they take one row at a time",
                f"Leave out ⟦{foreign[0]}⟧.",
            )
        return _PAPER | given

    def shape(self, inputs: int, classes: int) -> Shape:
        shape = Shape(inputs, self.hidden, classes)
        check_limit("weights", shape.weights, MAX_WEIGHTS, "Give a smaller ⟦hidden⟧.")
        return shape

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}
