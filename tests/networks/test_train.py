import copy
import itertools
import pickle

import numpy as np
import pytest

from steepest import InputError, train
from steepest.core import progress
from tests.networks.helpers import (
    DATA,
    HELD_OUT,
    NOISE,
    batch_norm,
    dropout,
    held_out_loss,
    mlp,
    nn,
    squared,
    tensors,
    torch,
    wave,
    weights,
)

# A tenth of the variance, where a straight line leaves most of it.
GOOD = 0.06
IN_TORCH = {
    "gd": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.9}),
    "nesterov": ("SGD", {"momentum": 0.9, "nesterov": True}),
    "adagrad": ("Adagrad", {}),
    "rmsprop": ("RMSprop", {}),
    "adam": ("Adam", {}),
}


def test_it_trains_on_defaults_and_leaves_the_best_weights(device):
    model, seen = mlp(device), []
    result = train(model, squared, DATA, HELD_OUT, callback=lambda state: seen.append(state.validation_loss))
    assert (result.verdict, result.success) == ("trained", True)
    assert result.x is model and model.training and all(p.grad is None for p in model.parameters())
    assert result.history.validation_loss[1:].tolist() == seen
    assert result.validation_loss == min(seen) == seen[result.best_epoch - 1] < 1.6 * NOISE**2
    assert held_out_loss(model, HELD_OUT) == pytest.approx(min(seen), rel=1e-4)
    assert held_out_loss(model, DATA) == pytest.approx(result.fun, rel=1e-4)
    assert "held-out" in repr(pickle.loads(pickle.dumps(result))) and "best epoch" in repr(result.diagnosis)


@pytest.mark.parametrize(("weight_decay", "clip"), [(0, None), (0.1, 0.5)])
@pytest.mark.parametrize("method", IN_TORCH)
def test_a_numeric_rate_gives_the_steps_of_pytorch(method, weight_decay, clip, each_library):
    model, path = mlp(each_library).double(), []
    twin, batches = copy.deepcopy(model), [tensors(wave(16, seed), each_library, torch.float64) for seed in range(3)]
    options = {"method": method, "lr": 0.01, "weight_decay": weight_decay, "clip": clip}
    train(model, squared, batches, epochs=4, callback=lambda state: path.append(weights(state.x)), **options)
    name, settings = IN_TORCH[method]
    optimizer = getattr(torch.optim, name)(twin.parameters(), lr=0.01, **settings)
    for reached in path:
        for batch in batches:
            optimizer.zero_grad()
            squared(twin, *batch).backward()
            nn.utils.clip_grad_norm_(twin.parameters(), clip or np.inf)
            for parameter in twin.parameters():
                parameter.data *= 1 - 0.01 * weight_decay
            optimizer.step()
        np.testing.assert_allclose(reached, weights(twin), rtol=1e-9, atol=1e-12)
    assert len(path) == 4


@pytest.mark.parametrize("method", IN_TORCH)
def test_each_rule_finds_its_own_rate(method):
    assert train(mlp(), squared, DATA, HELD_OUT, epochs=40, method=method).validation_loss < 0.1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_parameters_keep_their_type_and_device(dtype, each_library):
    model = mlp(each_library).to(dtype)
    assert train(model, squared, DATA, HELD_OUT, epochs=25).validation_loss < GOOD
    assert {(p.dtype, p.device.type) for p in model.parameters()} == {(dtype, each_library)}


def test_steps_too_small_for_half_precision_add_up(each_library):
    model = nn.ParameterList([torch.ones(2, dtype=torch.bfloat16, device=each_library)])
    train(model, lambda m, _: m[0].float().sum(), (np.zeros(200),), epochs=1, batch_size=1, method="gd", lr=1e-3)
    assert model[0].tolist() == pytest.approx([0.8, 0.8], abs=0.004)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("activation", [nn.Tanh, nn.ReLU])
def test_targets_may_be_in_any_units(unit, activation, device):
    data, held_out = ((X, unit * y) for X, y in (DATA, HELD_OUT))
    assert train(mlp(device, [activation]), squared, data, held_out, epochs=30).validation_loss < GOOD * unit**2


def test_targets_may_lie_far_from_zero():
    data, held_out = ((X, 2000 + y) for X, y in (DATA, HELD_OUT))
    assert train(mlp(), squared, data, held_out, epochs=30).validation_loss < GOOD


@pytest.mark.parametrize(("factor", "constant"), [(1e-12, 0), (1e12, 0), (1, 1e3), (1, -5)])
def test_the_loss_may_be_in_any_units(factor, constant):
    model = mlp()
    train(model, lambda *arguments: factor * squared(*arguments) + constant, DATA, HELD_OUT, epochs=30)
    assert held_out_loss(model, HELD_OUT) < GOOD


def test_modes_are_set_for_each_pass_and_then_put_back(device):
    model, modes = mlp(device, [batch_norm, nn.Tanh, dropout]).eval(), set()

    def loss(model, X, y):
        modes.add((torch.is_grad_enabled(), model[1].training, model[3].training))
        return squared(model, X, y)

    # The last batch would have one row, which batch norm refuses.
    result = train(model, loss, wave(385), HELD_OUT, epochs=8)
    assert modes == {(True, True, True), (False, False, False)} and not model[1].training
    assert held_out_loss(model, HELD_OUT) == pytest.approx(result.validation_loss, rel=1e-4)


def test_frozen_unused_and_shared_parameters(each_library):
    shared = nn.Linear(24, 24)
    model = mlp(each_library, [batch_norm, nn.Tanh, lambda: shared, nn.Tanh, lambda: shared, nn.Tanh])
    model[0].requires_grad_(False)
    model[1].eval().requires_grad_(False)
    model.spare = nn.Identity()
    model.spare.weight = nn.Parameter(torch.ones(24, 24, device=each_library))
    fixed = nn.ModuleList([model[0], model[1], model.spare])
    before = weights(fixed)
    result = train(model, squared, DATA, HELD_OUT, epochs=25, weight_decay=0.01)
    assert torch.equal(weights(fixed), before) and result.validation_loss < GOOD
    assert "No gradient reaches 'spare.weight'" in result.message and result.verdict != "flat"


def test_sparse_embeddings_and_dict_batches_from_a_loader_without_a_length(device):
    table = torch.linspace(-1, 1, 50)[:, None]

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return ({"word": word, "value": table[word], "note": "text"} for word in torch.randperm(50))

    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(60, 8, sparse=True), nn.Linear(8, 1)).to(device)
    loader = torch.utils.data.DataLoader(Stream(), batch_size=10)
    result = train(model, lambda m, batch: squared(m, batch["word"], batch["value"]), loader, epochs=30)
    assert result.fun < 1e-3 and result.history.validation_loss is None


def test_lazy_and_zero_layers_train():
    torch.manual_seed(0)
    model = nn.Sequential(nn.LazyLinear(24), nn.Tanh(), nn.Linear(24, 1))
    for parameter in model[2].parameters():
        nn.init.zeros_(parameter)
    assert train(model, squared, DATA, HELD_OUT, epochs=30).validation_loss < GOOD


def test_four_rows_are_fitted():
    X, y = np.array([[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]], float), np.array([0, 1, 1, 0], np.int32)
    model = nn.Sequential(*mlp()[:-1], nn.Linear(24, 2))
    result = train(model, lambda m, X, y: nn.functional.cross_entropy(m(X), y), (X, y))
    assert result.verdict == "trained" and result.fun < 1e-3


def test_a_batch_that_gives_nan_is_skipped(each_library):
    X, y = (array.copy() for array in DATA)
    X[7, 1] = np.nan
    model = mlp(each_library, [batch_norm, nn.Tanh])
    result = train(model, squared, (X, y), HELD_OUT, epochs=30)
    assert "Skipped 30 of 390 batches" in result.message
    assert held_out_loss(model, HELD_OUT) < 10 * NOISE**2


def test_a_loss_that_is_nan_now_and_then_is_no_blow_up():
    calls = itertools.count(1)
    result = train(mlp(), lambda *a: squared(*a) * (1 if next(calls) % 17 else np.nan), DATA, HELD_OUT, epochs=30)
    assert result.validation_loss < GOOD and "Skipped" in result.message and "blew up" not in result.message


@pytest.mark.parametrize("factor", [1e3, np.nan])
def test_it_backs_out_of_a_blow_up(factor, device):
    def spoil(state):
        if state.nit == 8:
            state.x[2].weight.data *= factor

    result = train(mlp(device), squared, DATA, HELD_OUT, epochs=60, callback=spoil)
    assert result.validation_loss < GOOD and "blew up" in result.message and result.verdict != "diverged"


@pytest.mark.parametrize(("method", "lr"), [("gd", 3.0), ("momentum", 1e4), ("adam", 100.0)])
def test_a_divergence_names_a_rate_that_works(method, lr, device):
    model = mlp(device, [nn.ReLU])
    result = train(model, squared, DATA, HELD_OUT, epochs=5, method=method, lr=lr)
    assert result.verdict == "diverged" and weights(model).isfinite().all()
    advised = float(result.diagnosis.advice.removeprefix("Use lr=").partition(",")[0])
    again = train(mlp(device, [nn.ReLU]), squared, DATA, HELD_OUT, epochs=10, method=method, lr=advised)
    assert again.verdict != "diverged" and again.validation_loss < 0.8 * again.history.validation_loss[0]


def test_running_out_of_epochs_is_unfinished_and_the_verdict_is_cheap():
    calls = []
    result = train(mlp(), lambda *a: calls.append(0) or squared(*a), DATA, HELD_OUT, epochs=3, method="adam", lr=0.01)
    assert (result.verdict, result.success, result.nit, result.nfev) == ("unfinished", False, 3, 39)
    assert "still improving" in result.message and len(calls) < 2 * result.nfev


def test_overfitting_is_named():
    result = train(
        mlp(between=[nn.ReLU, lambda: nn.Linear(24, 24), nn.ReLU]), squared, wave(30), HELD_OUT, batch_size=8
    )
    assert result.verdict == "trained" and "overfitting" in result.message


@pytest.mark.parametrize(("activation", "word"), [(nn.ReLU, "dead"), (nn.Sigmoid, "saturated"), (nn.Tanh, "saturated")])
def test_a_layer_that_cannot_learn_is_named(activation, word, device):
    model = mlp(device, [activation])
    nn.init.constant_(model[0].bias, -200)
    result = train(model, squared, DATA, HELD_OUT, epochs=4)
    assert result.verdict == "flat" and f"{word} in layer '0'" in result.message


def test_ctrl_c_keeps_the_best_weights(device):
    model, calls = mlp(device), iter(range(100))

    def loss(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return squared(*arguments)

    with pytest.raises(KeyboardInterrupt) as caught:
        train(model, loss, DATA, HELD_OUT)
    result = caught.value.result
    assert (result.verdict, result.stop) == ("unfinished", "interrupted") and result.nit > 2
    assert held_out_loss(model, HELD_OUT) == pytest.approx(result.history.validation_loss.min(), rel=1e-4)


def test_a_run_is_repeatable_and_leaves_the_generators_alone(device):
    def run(**options):
        model = mlp(device, [nn.Tanh, dropout])
        torch.seed()
        state = torch.get_rng_state()
        train(model, squared, tensors(DATA, device), epochs=2, **options)
        assert torch.equal(state, torch.get_rng_state())
        return weights(model)

    assert torch.equal(run(), run()) and not torch.equal(run(), run(random_state=1))


def test_the_progress_bar_shows_both_losses(capsys, monkeypatch):
    monkeypatch.setattr(progress, "INTERVAL_SECONDS", 0)
    train(mlp(), squared, DATA, HELD_OUT, epochs=2, progress=True)
    assert any("epoch 2 [#####" in line and "held-out 0." in line for line in capsys.readouterr().err.split("\r"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": lambda m, X, y: (m(X) - y) ** 2}, "scalar"),
        ({"loss": lambda m, X, y: squared(m, X, y).item()}, "PyTorch array"),
        ({"loss": lambda m, X, y: squared(m, X, y).detach()}, "no gradient"),
        ({"loss": lambda m, X, y: squared(m, X, y) * np.nan}, "not finite"),
        ({"loss": nn.MSELoss()}, r"loss\(model, \*batch\)"),
        ({"loss": lambda m, X: m(X).mean()}, r"loss\(model, \*batch\)"),
        ({"loss": "mse"}, "callable"),
        ({"data": (DATA[0], DATA[1][:-1])}, "same number of rows"),
        ({"data": (DATA[0][:0], DATA[1][:0])}, "empty"),
        ({"data": []}, "empty"),
        ({"data": torch.utils.data.DataLoader([])}, "empty"),
        ({"data": iter([DATA])}, "only once"),
        ({"data": [DATA], "batch_size": 5}, "batch_size"),
        ({"validation": (HELD_OUT[0] * np.nan, HELD_OUT[1])}, "validation is not finite"),
        ({"validation": HELD_OUT[:1]}, "validation"),
        ({"validation": 0.2}, "validation must be"),
        ({"method": "lbfgs"}, "lbfgs"),
        ({"method": "adamm"}, "method must be"),
        ({"lr": 0}, "lr must be"),
        ({"clip": 0}, "clip must be"),
        ({"checkpoint": "no/such/folder/run.npz"}, "folder does not exist"),
    ],
)
def test_bad_input_is_refused_before_any_weight_changes(changes, message):
    model = mlp(between=[batch_norm])
    before = weights(model)
    with pytest.raises(InputError, match=message):
        train(model, **{"loss": squared, "data": DATA, **changes})
    assert torch.equal(weights(model), before) and model.training


def test_a_pretrained_network_steps_less_than_a_new_one():
    def moved(model):
        before = model[2].weight.detach().clone()
        train(
            model, squared, wave(400, 5), epochs=1, callback=lambda _: moves.append((model[2].weight - before).norm())
        )

    torch.manual_seed(0)
    model, moves = nn.Sequential(nn.Linear(3, 200), nn.Tanh(), nn.Linear(200, 200), nn.Tanh(), nn.Linear(200, 1)), []
    moved(copy.deepcopy(model))
    model[2].weight.data += 0.01 * torch.randn(200, 1) * torch.randn(1, 200)
    moved(model)
    assert moves[1] < moves[0] / 5
