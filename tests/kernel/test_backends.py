import pytest

from gcmpc.errors import InputError
from gcmpc.kernel import available_backends, backend, backend_name, reference


@pytest.mark.parametrize("name", available_backends())
def test_the_setting_forces_a_back_end_with_all_of_the_references_functions(name, monkeypatch):
    monkeypatch.setenv("GCMPC_KERNEL", name.upper())
    assert backend_name() == name
    assert backend().__name__.endswith("reference" if name == "numpy" else name)
    functions = {found for found, member in vars(reference).items() if callable(member)}
    assert len(functions) > 20
    assert functions <= set(dir(backend()))


def test_a_back_end_that_cannot_run_is_refused(monkeypatch):
    monkeypatch.setenv("GCMPC_KERNEL", "abacus")
    with pytest.raises(InputError, match=r"(?s)abacus.*choose from: .*numpy"):
        backend()
