from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

from steepest import InputError, train

jax = pytest.importorskip("jax")
jnp = jax.numpy

rng = np.random.default_rng(0)
X = rng.normal(size=(512, 3))
y = np.sin(2 * X[:, :1]) + 0.1 * rng.normal(size=(512, 1))
DATA, HELD_OUT = (X[:384], y[:384]), (X[384:], y[384:])


@jax.tree_util.register_dataclass
@dataclass
class Layer:
    weight: Any
    bias: Any
    activation: Any
    dropout: float = 0.05


def network(dtype=jnp.float32):
    rng = np.random.default_rng(1)
    first, second = (jnp.asarray(rng.normal(size=shape) / shape[0] ** 0.5, dtype) for shape in [(3, 24), (24, 1)])
    return {
        "hidden": Layer(first, jnp.zeros(24, dtype), jnp.tanh),
        "out": second,
        "shift": 0.0,
        "version": jnp.array(3),
    }


def squared(model, X, y, key=None):
    layer = model["hidden"]
    hidden = layer.activation(X @ layer.weight + layer.bias)
    if key is not None:
        hidden *= jax.random.bernoulli(key, 1 - layer.dropout, hidden.shape) / (1 - layer.dropout)
    return jnp.mean((hidden @ model["out"] + model["shift"] - y) ** 2)


@pytest.mark.parametrize(("dtype", "unit"), [(jnp.float32, 1e6), (jnp.bfloat16, 1)])
def test_a_pytree_comes_back_trained_with_its_other_leaves_as_they_were(dtype, unit):
    data, held_out = ((X, unit * y) for X, y in (DATA, HELD_OUT))
    result = train(network(dtype), squared, data, held_out)
    layer = result.x["hidden"]
    assert result.verdict == "trained" and result.validation_loss < 0.1 * unit**2
    assert float(squared(result.x, *held_out)) == pytest.approx(result.validation_loss, rel=1e-2)
    assert (layer.activation, layer.dropout, result.x["version"], layer.weight.dtype) == (jnp.tanh, 0.05, 3, dtype)
    assert result.x["shift"] != 0


def test_inputs_may_be_in_large_units():
    data, held_out = ((X * [1e3, 1, 10] + [0, 0, 2000], y) for X, y in (DATA, HELD_OUT))
    assert train(network(), squared, data, held_out).validation_loss < 0.1


@pytest.mark.parametrize("activation", [jax.nn.relu, jnp.tanh])
def test_dead_or_saturated_units_are_named(activation):
    model = network()
    model["hidden"].activation = activation
    assert "dead or saturated" not in train(model, squared, DATA, epochs=1).message
    model["hidden"].bias = jnp.full(24, -50.0).at[0].set(0)
    assert "dead or saturated at \"['hidden'].weight" in train(model, squared, DATA, epochs=1).message


def test_a_numeric_rate_gives_the_steps_of_optax():
    optax = pytest.importorskip("optax")

    def loss(model, X, y):
        return jnp.mean((jnp.tanh(X @ model[0]) * model[1] - y) ** 2)

    model, optimizer = [jnp.ones((3, 1)), jnp.ones(1)], optax.adamw(0.01, weight_decay=0.1)
    result, state = train(model, loss, [DATA], epochs=8, lr=0.01, weight_decay=0.1), optimizer.init(model)
    for _ in range(8):
        steps, state = optimizer.update(jax.grad(loss)(model, *DATA), state, model)
        model = optax.apply_updates(model, steps)
    for ours, theirs in zip(result.x, model, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_a_run_resumes_to_the_same_result(tmp_path):
    whole = train(network(), squared, DATA, epochs=4)
    for epochs in 2, 4:
        resumed = train(network(), squared, DATA, epochs=epochs, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(resumed.x["out"], whole.x["out"])


def test_a_loss_that_cannot_be_compiled_still_trains():
    def loss(centre, rows):
        return jnp.mean((rows - centre) ** 2) if rows.min() > -100 else jnp.inf

    assert train(jnp.zeros(()), loss, np.linspace(0, 1, 16), epochs=80).x == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("model", "loss", "message"),
    [
        (jnp.ones(3), lambda w, X, y: X @ w, "scalar"),
        (jnp.ones(3), lambda w, X, y: jnp.mean(X @ w > y[:, 0]), "no gradient"),
        (jnp.ones(3), lambda w, X, y: jax.lax.stop_gradient(w).sum(), "no gradient"),
        ({"depth": 3}, squared, "model must be"),
    ],
)
def test_bad_input_is_refused(model, loss, message):
    with pytest.raises(InputError, match=message):
        train(model, loss, DATA)
