"""Tables and applicants that are unlike the training's."""

import numpy as np
import pytest
from msgspec.structs import replace

from gcmpc.errors import InputError
from gcmpc.service.directory import Entries
from gcmpc.service.served import Reader, Served
from gcmpc.table import Numbers, as_table
from gcmpc.table.drift import Profile
from gcmpc.table.values.columns import NUMBER
from tests.service.support import KEY, trained


@pytest.mark.parametrize(("factor", "rows"), [(np.nan, 200), (np.nan, 3), (1000, 200)])
def test_a_table_with_an_empty_or_rescaled_column_is_refused(factor, rows):
    models, tables = trained()
    changed = tables["b"] | {"v": tables["b"]["v"] * factor}
    table = as_table({name: column[:rows] for name, column in changed.items()})
    with pytest.raises(InputError, match=r"(?s)'v'.*--allow-drift"):
        Entries(Served(models["b"], "a", KEY), table)
    assert len(Entries(Served(models["b"], "a", KEY, allow_drift=True), table).hashes) == rows


@pytest.mark.parametrize(
    ("training", "usual", "unusual"),
    [
        (np.arange(18, 80), [0, 5, 120, 41.5, None], ["37%", 0.37, 3700]),
        (np.arange(0, 100, 0.5), [0.001, 300], ["37 %", 1e4]),
        (np.arange(1, 100) / 100, ["37%", "0.6%", 1], [37]),
        (np.arange(20, 90) * 1000, [4000, 500_000], [45, 4_500_000]),
    ],
)
def test_an_applicants_number_in_another_unit_is_refused(training, usual, unusual):
    profile = Profile.of(Numbers("v", training.astype(float), NUMBER))
    model = replace(trained()[0]["b"], profiles={"v": profile})
    strict, lenient = (Reader(Served(model, "b", KEY, allow_drift=on)) for on in (False, True))
    for value in usual:
        assert len(strict.row({"v": value, "w": 1})) == len(model.splits)
    for value in unusual:
        with pytest.raises(InputError, match=r"(?s)'v' is.*--allow-drift"):
            strict.row({" V": value, "w": 1})
        assert len(lenient.row({"v": value, "w": 1})) == len(model.splits)
