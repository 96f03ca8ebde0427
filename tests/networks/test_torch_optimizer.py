import copy
import io
import subprocess
import sys

import numpy as np
import pytest

from steepest import Adam, InputError, TorchOptimizer
from tests.networks.helpers import DATA, HELD_OUT, NOISE, held_out_loss, mlp, nn, squared, tensors, torch, weights


def run(model, optimizer, steps, loss=squared):
    like = next(model.parameters())
    X, y = (part.split(25) for part in tensors(DATA, like.device, like.dtype))
    for step in steps:
        optimizer.zero_grad()
        loss(model, X[step % 16], y[step % 16]).backward()
        optimizer.step()


def test_the_weights_are_good_after_every_step(device):
    model = mlp(device)
    optimizer = TorchOptimizer(model.parameters())
    assert isinstance(optimizer, torch.optim.Optimizer)
    run(model, optimizer, range(400))
    for step in range(16):
        run(model, optimizer, [step])
        assert held_out_loss(model, HELD_OUT) < 4 * NOISE**2


def test_groups_a_scheduler_and_a_branch_that_is_sometimes_unused_match_adamw(device):
    def trained(make, **second):
        model, steps = mlp(device).double(), iter(range(30))
        optimizer = make([{"params": model[0].parameters()}, {"params": model[2].parameters(), "lr": 0.003, **second}])
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
        for step in range(30):
            run(model, optimizer, [step], lambda m, X, y: squared(m if next(steps) % 3 else m[0], X, y))
            scheduler.step()
        return weights(model)

    ours = trained(lambda groups: TorchOptimizer(groups, lr=0.01, weight_decay=0.1), method=Adam(0.5, 0.9))
    theirs = trained(lambda groups: torch.optim.AdamW(groups, lr=0.01, weight_decay=0.1), betas=(0.5, 0.9))
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("options", [{}, {"method": "nesterov", "lr": 0.01}], ids=str)
def test_the_state_can_be_saved_loaded_and_copied(options, dtype, each_library):
    model = mlp(each_library).to(dtype)
    optimizer = TorchOptimizer(model.parameters(), **options)
    run(model, optimizer, range(30))
    torch.save(optimizer.state_dict(), file := io.BytesIO())
    pairs = [copy.deepcopy((model, optimizer))]
    for state in torch.load(io.BytesIO(file.getvalue()), map_location="cpu", weights_only=True), optimizer.state_dict():
        pairs.append((twin := copy.deepcopy(model), TorchOptimizer(twin.parameters())))
        pairs[-1][1].load_state_dict(state)
    for pair in (model, optimizer), *pairs:
        run(*pair, range(20))
        assert torch.equal(weights(pair[0]), weights(model))


def test_a_layer_may_be_frozen_and_thawed():
    model = mlp()
    optimizer = TorchOptimizer(model.parameters(), weight_decay=0.01)
    for frozen in True, False, True:
        before = weights(model[0].requires_grad_(not frozen))
        run(model, optimizer, range(20))
        assert torch.equal(weights(model[0]), before) == frozen


@pytest.mark.parametrize("shapes", [[(20_000, 16)], [(512, 512)], [(64, 64)] * 40, [(1, 1024)] * 100])
def test_the_state_is_a_few_times_the_model(shapes):
    parameters = [nn.Parameter(torch.randn(shape)) for shape in shapes]
    optimizer = TorchOptimizer(parameters)
    sum(p.square().sum() for p in parameters).backward()
    optimizer.step()
    kept = [
        tensor
        for state in optimizer.state_dict()["state"].values()
        for each in state["tensors"]
        for tensor in each.values()
    ]
    assert sum(map(torch.numel, kept)) < 4.1 * sum(map(torch.numel, parameters))


def test_forgetting_zero_grad_warns(recwarn):
    model = mlp()
    optimizer = TorchOptimizer(model.parameters())
    for zero in True, True, True, False:
        assert not recwarn
        if zero:
            model.zero_grad(set_to_none=False)
        squared(model, *tensors(DATA)).backward()
        optimizer.step()
    assert "zero_grad" in str(recwarn.pop().message)


def test_forgetting_backward_after_the_first_step_warns():
    model = mlp()
    optimizer = TorchOptimizer(model.parameters())
    squared(model, *tensors(DATA)).backward()
    optimizer.step()
    with pytest.warns(UserWarning, match="used again"):
        optimizer.step()


def test_steps_that_train_nothing_warn():
    model = mlp()
    optimizer, before = TorchOptimizer(model.parameters()), weights(model)
    with pytest.warns(UserWarning, match="call backward"):
        optimizer.step()
    with pytest.warns(UserWarning, match="not finite"):
        run(model, optimizer, range(40), lambda *arguments: squared(*arguments) * np.nan)
    assert torch.equal(weights(model), before)
    with pytest.raises(InputError, match="betas"):
        TorchOptimizer([{"params": model.parameters(), "betas": (0.8, 0.9)}])


@pytest.mark.parametrize("options", [{}, {"lr": 0.01, "clip": 1}], ids=str)
def test_a_step_does_not_wait_for_the_gpu(options):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    model, batch = mlp("cuda"), tensors(DATA, "cuda")
    optimizer = TorchOptimizer(model.parameters(), **options)
    run(model, optimizer, range(41))
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(10):
            optimizer.zero_grad()
            squared(model, *batch).backward()
            optimizer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert weights(model).isfinite().all()


def test_pytorch_is_optional():
    program = (
        "import sys; sys.modules['torch'] = None; from steepest import train, TorchOptimizer\n"
        "try: TorchOptimizer([])\n"
        "except ImportError as error: print(error)"
    )
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "pip install torch" in ended.stdout
