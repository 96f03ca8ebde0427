import pytest


@pytest.fixture(scope="session")
def cupy():
    """CuPy. Tests that need it skip without a GPU."""
    cupy = pytest.importorskip("cupy")
    if not cupy.is_available():
        pytest.skip("no GPU")
    return cupy


@pytest.fixture(scope="session")
def torch(cupy):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch was built without CUDA")
    return torch
