import pickle

import numpy as np
import pytest

from steepest import InputError, train
from tests.networks.helpers import DATA, HELD_OUT, batch_norm, dropout, mlp, nn, squared, tensors, torch, wave, weights


class Killed(Exception):
    pass


def network(device, dtype=torch.float32, seed=0):
    return mlp(device, [batch_norm, nn.Tanh, dropout], seed).to(dtype)


def loader():
    rows = torch.utils.data.TensorDataset(*tensors(wave(96)))
    return torch.utils.data.DataLoader(rows, 32, shuffle=True, generator=torch.Generator().manual_seed(3))


@pytest.mark.parametrize(
    ("data", "dtype", "options"),
    [
        (lambda: wave(200), torch.float32, {"batch_size": 10}),
        (lambda: DATA, torch.bfloat16, {"epochs": 6}),
        (loader, torch.float32, {"epochs": 9, "method": "adam", "lr": 0.01}),
    ],
)
def test_a_killed_run_resumes_to_the_same_result(data, dtype, options, device, tmp_path):
    whole = train(network(device, dtype), squared, data(), HELD_OUT, **options)
    epochs, options = [], {**options, "checkpoint": tmp_path / "run"}

    def kill(state):
        epochs.append(state.nit)
        if state.nit % 4 == 0:
            raise Killed

    for seed in range(whole.nit // 4):
        with pytest.raises(Killed):
            train(network(device, dtype, seed), squared, data(), HELD_OUT, callback=kill, **options)
    resumed = train(network(device, dtype, 99), squared, data(), HELD_OUT, callback=kill, **options)
    assert epochs == list(range(1, whole.nit + 1)) and resumed.message == whole.message
    assert torch.equal(weights(resumed.x), weights(whole.x))
    np.testing.assert_array_equal(resumed.history.loss, whole.history.loss)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize(
    ("changes", "name"), [({"model": mlp()}, "model"), ({"data": wave(400, 7)}, "data"), ({"lr": 0.1}, "method")]
)
def test_the_checkpoint_of_another_run_is_refused(changes, name, tmp_path):
    options = {"model": network("cpu"), "loss": squared, "data": DATA, "epochs": 1, "checkpoint": tmp_path / "run"}
    train(**options)
    with pytest.raises(InputError, match=f"different {name}"):
        train(**{**options, **changes})


@pytest.mark.parametrize(
    "changes", [{"loss": lambda model, X, y: (model(X) - y).abs().mean()}, {"data": [wave(50, 7)]}]
)
def test_another_loss_or_loader_is_refused_and_nothing_changes(changes, tmp_path):
    options = {"loss": squared, "data": [wave(50)], "epochs": 1, "checkpoint": tmp_path / "run"}
    saved, model = mlp(), mlp(seed=1)
    for each in saved, model:
        each[0].requires_grad_(False)
    train(saved, **options)
    before = weights(model), (tmp_path / "run").read_bytes()
    with pytest.raises(InputError, match="different loss, model or data"):
        train(model, **{**options, **changes})
    assert torch.equal(weights(model), before[0]) and (tmp_path / "run").read_bytes() == before[1]


def test_a_loader_with_random_numbers_of_its_own_resumes(tmp_path):
    seeds = iter(range(1000))

    class Endless:
        def __iter__(self):
            yield wave(50, next(seeds))

    for epochs in 1, 2:
        assert train(mlp(), squared, Endless(), epochs=epochs, checkpoint=tmp_path / "run").nit == epochs


def test_loading_runs_no_code_and_overwrites_nothing(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    train(mlp(), squared, DATA, epochs=1, checkpoint=tmp_path / "good")
    (tmp_path / "cut").write_bytes((tmp_path / "good").read_bytes()[:-100])
    (tmp_path / "pickle").write_bytes(pickle.dumps(Trap()))
    np.savez(tmp_path / "objects.npz", run=np.array([Trap()]))
    torch.save(mlp().state_dict(), tmp_path / "weights.pt")
    for name in "cut", "pickle", "objects.npz", "weights.pt":
        model, content = mlp(), (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match="not a checkpoint"):
            train(model, squared, DATA, checkpoint=tmp_path / name)
        assert (tmp_path / name).read_bytes() == content and torch.equal(weights(model), weights(mlp()))
    assert not (tmp_path / "sprung").exists()
