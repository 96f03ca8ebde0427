import numpy as np
import pytest
from sklearn.datasets import load_digits

from steepest import InputError, minimize


def test_a_network_with_dropout_is_trained_and_the_noise_named():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    X, y = map(torch.tensor, load_digits(return_X_y=True))
    X = X.float() / 16

    def scores(w, X, dropout):
        hidden = torch.relu(X @ w[: 64 * 32].view(64, 32))
        return torch.dropout(hidden, dropout, True) @ w[64 * 32 :].view(32, 10)

    def loss(w, X, y):
        return torch.nn.functional.cross_entropy(scores(w, X, 0.3), y)

    def accuracy(w):
        return float((scores(torch.as_tensor(w).float(), X[1::2], 0.0).argmax(1) == y[1::2]).float().mean())

    w = (0.1 * torch.randn(74 * 32)).requires_grad_()
    result, adam = minimize(loss, w, data=(X[::2], y[::2]), batch_size=32), torch.optim.Adam([w])
    for _ in range(30):
        for rows in (2 * torch.randperm(len(X) // 2)).split(32):
            adam.zero_grad()
            loss(w, X[rows], y[rows]).backward()
            adam.step()
    assert result.verdict == "trained" and result.success and "noise" in result.message
    assert accuracy(result.x) >= accuracy(w) > 0.9


def with_dropout(unit):
    """Least squares under dropout of its inputs, whose expected loss is a ridge's."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4))
    y = unit * (X @ [1, -2, 0, 3] + rng.normal(size=500))

    def loss(w, X, y):
        kept = X * (rng.random(X.shape) < 0.8) / 0.8
        errors = kept @ w - y
        return errors @ errors / len(y), 2 * errors @ kept / len(y)

    return loss, (X, y), np.linalg.solve(X.T @ X + 0.25 * np.diag((X**2).sum(0)), X.T @ y)


@pytest.mark.parametrize("method", ["auto", "momentum", "adagrad"])
@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_it_reaches_the_minimum_of_the_expected_loss_in_any_units(unit, method):
    loss, data, best = with_dropout(unit)
    result = minimize(loss, np.zeros(4), method, jac=True, data=data, batch_size=32)
    assert result.verdict == "trained"
    np.testing.assert_allclose(result.x, best, atol=0.15 * unit)


def test_a_fixed_rate_is_judged_too():
    loss, data, _ = with_dropout(1)
    options = {"jac": True, "data": data, "batch_size": 32, "method": "gd"}
    assert minimize(loss, np.zeros(4), lr=0.01, **options).verdict == "trained"
    assert minimize(loss, np.zeros(4), lr=0.01, max_iter=2, **options).verdict == "unfinished"
    assert minimize(loss, np.zeros(4), lr=5, **options).verdict == "diverged"


def test_differences_of_a_random_loss_are_refused():
    loss, data, _ = with_dropout(1)
    with pytest.raises(InputError, match="pass jac"):
        minimize(lambda *arguments: loss(*arguments)[0], np.zeros(4), data=data, batch_size=32)
