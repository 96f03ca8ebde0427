"""Races on a GPU, against PyTorch's L-BFGS. They need CuPy and PyTorch, and run only when named."""

import bisect
import contextlib
import math
from functools import partial

import steepest
from benchmarks.race import ACCURACY, Limit, Row, once, timed

MOST_EVALUATIONS = 600


def _table(rows, count, dtype="float32", unscaled=False, classes=2):
    """As `data.columns` and `data.labels`, made on the GPU."""
    import torch

    torch.manual_seed(0)
    with torch.device("cuda"):
        X = torch.randn(rows, count, dtype=getattr(torch, dtype))
        if unscaled:
            X.addmm_(torch.randn(rows, 5, dtype=X.dtype), torch.randn(5, count, dtype=X.dtype))
        scores = X @ torch.randn(count, 1 if classes == 2 else classes, dtype=X.dtype)
        scores *= 1.5 / scores.std()
        if unscaled:
            X *= 10 ** (5 * torch.rand(count) - 2)
            X[:, 2::10] += 1000
        if classes == 2:
            return X, torch.bernoulli(scores[:, 0].sigmoid())
        return X, torch.multinomial(scores.softmax(dim=1), 1)[:, 0]


def _finished(call):
    """`call`, waiting for the GPU."""
    import torch

    def wait():
        answer = call()
        torch.cuda.synchronize()
        return answer

    return wait


def _loss(X, y, w, b, reduction="mean"):
    from torch.nn import functional

    if w.shape[1] == 1:
        return functional.binary_cross_entropy_with_logits(X @ w[:, 0] + b, y.to(X.dtype), reduction=reduction)
    return functional.cross_entropy(X @ w + b, y, reduction=reduction)


def _exact(X, y, w, b):
    """The objective at C=1, in float64."""
    w, b, step = w.double(), b.double(), 2**27 // X.shape[1]
    losses = (
        _loss(part.double(), labels, w, b, "sum") for part, labels in zip(X.split(step), y.split(step), strict=True)
    )
    return float(sum(losses) + w.square().sum() / 2) / len(X)


def _lbfgs(X, y, width, evaluations):
    """Every point that PyTorch's L-BFGS evaluates, up to that many. It is stopped at once, and checks nothing."""
    import torch

    w, b = (X.new_zeros(shape).requires_grad_() for shape in ((X.shape[1], width), width))
    points = []

    def closure():
        points.append((w.detach().clone(), b.detach().clone()))
        if len(points) == evaluations:
            raise StopIteration
        solver.zero_grad()
        loss = _loss(X, y, w, b) + w.square().sum() / (2 * len(X))
        loss.backward()
        return loss

    solver = torch.optim.LBFGS([w, b], 1, 10**6, tolerance_grad=0, tolerance_change=0, line_search_fn="strong_wolfe")
    with contextlib.suppress(StopIteration):
        solver.step(closure)
    return points


def _race(workload, X, y, target=4):
    import torch

    seconds, model = timed(lambda: steepest.LogisticRegression().fit(X, y))
    least = _exact(X, y, *(torch.tensor(part, device="cuda") for part in (model.coef_.T, model.intercept_)))
    assert model.result_.success and math.isclose(model.result_.fun, least, rel_tol=1e-10)
    width, note = len(model.coef_), f"{torch.cuda.get_device_name()}; {model.result_.nfev} passes"
    for most in 40, MOST_EVALUATIONS:
        points = _lbfgs(X, y, width, most)
        if (excess := _exact(X, y, *points[-1]) / least - 1) <= ACCURACY:
            break
    assert excess > -1e-8
    if excess > ACCURACY:
        took = once(_finished(lambda: _lbfgs(X, y, width, len(points))))[0]
        note += f"; the peer ends {excess:.0e} above the optimum after {len(points)} evaluations"
    else:
        count = 1 + bisect.bisect(points, False, key=lambda point: _exact(X, y, *point) <= least * (1 + ACCURACY))
        took = timed(_finished(lambda: _lbfgs(X, y, width, count)))[0]
        note += f" against {count - 1} evaluations"
    return Row(workload, seconds, "PyTorch L-BFGS", took, target, note)


def fits():
    return [
        _race("GPU, logistic, 20,000,000 × 128, float32", *_table(20_000_000, 128)),
        _race("GPU, the same, correlated and unscaled", *_table(20_000_000, 128, unscaled=True)),
        _race("GPU, 10,000,000 × 100, float64", *_table(10_000_000, 100, "float64")),
        _race("GPU, narrow, 100,000,000 × 16", *_table(100_000_000, 16)),
        _race("GPU, wide, 1,000,000 × 2,000", *_table(1_000_000, 2000)),
        _race("GPU, wider, 100,000 × 20,000", *_table(100_000, 20_000)),
        _race("GPU, softmax, 5,000,000 × 128, 10 classes", *_table(5_000_000, 128, classes=10)),
        _race("GPU, small, 200,000 × 50", *_table(200_000, 50), target=None),
    ]


def passes():
    """The read is PyTorch's sum of X."""
    import numpy as np
    import torch

    from steepest.linear.estimators.sources import rows_of
    from steepest.rows.block import Predictor
    from steepest.rows.devices.array import DeviceArray
    from steepest.rows.devices.device import Device
    from steepest.rows.families import LOGISTIC
    from steepest.rows.sums import gradient_sums

    limits = []
    for rows, count, dtype, layout in PASSES:
        X, y = _table(rows, count, dtype)
        X = X.T.contiguous().T if layout else X
        source = rows_of(DeviceArray(X, Device.of(X)), DeviceArray(y.double(), Device.of(X)), None, None, 1, 1)
        predictor = Predictor(np.full((1, count), count**-0.5), np.zeros(1), np.zeros(count))
        read = timed(_finished(X.sum))[0]
        sweep = timed(partial(source.total, partial(gradient_sums, family=LOGISTIC, predictor=predictor)))[0]
        what = f"A pass over {rows:,} × {count:,}, {dtype}{layout} ({torch.cuda.get_device_name()})"
        limits.append(Limit(what, sweep / read, 1.15, f"× one read of {1000 * read:.2f} ms"))
    return limits


def transfer():
    """A fit from the host's memory, against PyTorch's copy of X alone."""
    import torch

    X, y = (part.cpu().numpy() for part in _table(20_000_000, 128))
    seconds = timed(lambda: steepest.LogisticRegression(device="cuda").fit(X, y))[0]
    copy = timed(_finished(torch.from_numpy(X).cuda))[0]
    workload = "GPU, 20,000,000 × 128 from the host, transfer included"
    return Row(workload, seconds, "PyTorch, the transfer alone", copy, None, torch.cuda.get_device_name())


PASSES = [
    (20_000_000, 128, "float32", ""),
    (10_000_000, 100, "float64", ""),
    (20_000_000, 128, "float32", ", Fortran order"),
    (100_000_000, 16, "float32", ""),
    (1_000_000, 2000, "float32", ""),
    (100_000, 20_000, "float32", ""),
]
RACES = [fits, transfer, passes]
