import numpy as np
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


@pytest.mark.parametrize("name", available_backends()[:-1])
def test_the_c_kernel_writes_only_into_whole_arrays_that_allow_it(name):
    expand, out = backend(name).expand_labels, np.zeros((4, 2), np.uint64)
    for wrong in bytes(64), out[::2], out.T, 64, (out,):
        with pytest.raises(ValueError, match=r"read-only|contiguous"):
            expand(bytes(16), 0, wrong)
    for arguments in (bytes(16), 0), (bytes(16), 0, out, out), (bytes(16), None, out):
        with pytest.raises(TypeError):
            expand(*arguments)
    assert not out.any()
    expand(bytes(16), np.int64(1), out[:2]), expand(bytes(16), np.True_, out[2:])
    assert out[:2].tolist() == out[2:].tolist()
    assert out.tobytes()[:4].hex() == "47711816"  # AES of 1 under a key of zeros
