import pytest

from steepest.networks import libraries


@pytest.fixture(params=["small on cpu", "large on cpu", "cuda"])
def device(request, monkeypatch):
    """A small model on the CPU steps in NumPy, and any other in PyTorch."""
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if request.param == "large on cpu":
        monkeypatch.setattr(libraries, "MOST_ON_HOST", 0)
    return request.param.split()[-1]
