import pytest

from steepest.networks import libraries


def _available(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return device


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return _available(request.param)


@pytest.fixture(params=["small on cpu", "large on cpu", "cuda"])
def each_library(request, monkeypatch):
    """A device, for each library that can do the steps: NumPy for a small model on the CPU, and otherwise PyTorch."""
    if request.param == "large on cpu":
        monkeypatch.setattr(libraries, "MOST_ON_HOST", 0)
    return _available(request.param.split()[-1])
