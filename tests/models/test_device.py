"""What `device` refuses, on any machine. It never falls back to the CPU."""

import sys

import pytest
from scipy import sparse

from steepest import LinearRegression
from steepest.errors import InputError
from tests.models.references import small_table


@pytest.mark.parametrize(
    ("options", "store", "cause"),
    [
        ({"device": "gpu"}, list, 'must be "auto", "cpu", "cuda"'),
        ({"device": "cuda"}, sparse.csr_array, "sparse rows"),
        ({"device": "cuda", "batch_size": 32}, list, "mini-batches .* on a GPU"),
        ({"device": "cuda"}, list, r"needs CuPy .* \"steepest\[cuda13\]"),
    ],
)
def test_refusals(monkeypatch, options, store, cause):
    monkeypatch.setitem(sys.modules, "cupy", None)
    X, y = small_table("linear")
    model = LinearRegression(**options)
    with pytest.raises(InputError, match=cause):
        model.fit(store(X), y)
    assert not hasattr(model, "coef_")


def test_cupy_without_a_gpu():
    if pytest.importorskip("cupy").is_available():
        pytest.skip("there is a GPU")
    with pytest.raises(InputError, match="needs an NVIDIA GPU and its driver"):
        LinearRegression(device="cuda").fit(*small_table("linear"))
