import numpy as np
import pytest

torch = pytest.importorskip("torch")
nn = torch.nn

NOISE = 0.1


def wave(count, seed=0):
    """Rows whose least possible squared error is `NOISE ** 2`, against a variance of about 0.6."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3))
    return X, np.sin(2 * X[:, :1]) + 0.3 * X[:, 1:2] + NOISE * rng.normal(size=(count, 1))


def tensors(arrays, device="cpu", dtype=torch.float32):
    return tuple(torch.tensor(array, dtype=dtype, device=device) for array in arrays)


def mlp(device="cpu", between=(nn.Tanh,), seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 24), *(make() for make in between), nn.Linear(24, 1)).to(device)


def squared(model, X, y):
    return (model(X) - y).square().mean()


def held_out_loss(model, rows):
    like = next(model.parameters())
    with torch.no_grad():
        return float(squared(model.eval(), *tensors(rows, like.device, like.dtype)))


def weights(model):
    return torch.cat([tensor.detach().double().cpu().ravel() for tensor in model.state_dict().values()])


def batch_norm():
    return nn.BatchNorm1d(24)


def dropout():
    return nn.Dropout(0.1)


DATA, HELD_OUT = wave(400), wave(200, 1)
