"""One run of `train` on defaults, against a tuned sweep of AdamW and against other methods that need no tuning.

`python -m benchmarks networks` records the results. `python -m benchmarks.networks --device cuda` only prints them.
"""

import argparse
import math
import time
from dataclasses import replace
from statistics import geometric_mean

import torch

import steepest
from benchmarks.network_page import section
from benchmarks.network_problems import SEEN, UNSEEN

RATES = 1e-3, 3e-3, 1e-2, 3e-2
WARM_UP = 0.05
SEEDS = 2
PROBLEMS = SEEN | UNSEEN


def clock(device):
    """Processor time on one thread, which other programs hardly disturb; on a GPU, wall time."""
    if device == "cpu":
        return time.process_time()
    torch.accelerator.synchronize()
    return time.perf_counter()


def new_model(problem, seed, device):
    torch.manual_seed(seed)
    return problem.build().to(device)


def peer_curve(problem, rows, make_optimizer, seed, device, cosine=False):
    """The time and the held-out loss after each epoch of the usual PyTorch loop."""
    (X, y), held_out = rows
    model, curve = new_model(problem, seed, device), []
    start = clock(device)
    optimizer = make_optimizer(model.parameters())
    steps = problem.epochs * math.ceil(len(X) / problem.batch_size)

    def factor(step):
        return min((step + 1) / (WARM_UP * steps), 0.5 + 0.5 * math.cos(math.pi * step / steps))

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor) if cosine else None
    averaging = hasattr(optimizer, "eval")
    for _ in range(problem.epochs):
        model.train()
        if averaging:
            optimizer.train()
        batches = torch.randperm(len(X), device=device).split(problem.batch_size)
        for batch in batches:
            optimizer.zero_grad()
            problem.loss(model, X[batch], y[batch]).backward()
            optimizer.step()
            if schedule:
                schedule.step()
        with torch.no_grad():
            if averaging:
                optimizer.eval()
                # Its authors ask for this, so that batch norm suits the averaged weights.
                for batch in batches[:50] if any("running" in name for name in model.state_dict()) else ():
                    model(X[batch])
            loss = float(problem.loss(model.eval(), *held_out))
        curve.append((clock(device) - start, loss))
    return curve


def peer_curves(problem, rows, seed, device):
    from prodigyopt import Prodigy
    from schedulefree import AdamWScheduleFree

    makers = {"Adam": torch.optim.Adam, "Schedule-Free": AdamWScheduleFree, "Prodigy": Prodigy}
    curves = {name: peer_curve(problem, rows, make, seed, device) for name, make in makers.items()}
    for rate in RATES:
        curves[f"AdamW {rate:g}"] = peer_curve(
            problem, rows, lambda parameters, rate=rate: torch.optim.AdamW(parameters, rate), seed, device, cosine=True
        )
    return curves


def our_curve(problem, rows, seed, device):
    model, curve = new_model(problem, seed, device), []
    start = clock(device)
    steepest.train(
        model,
        problem.loss,
        *rows,
        epochs=problem.epochs,
        batch_size=problem.batch_size,
        random_state=seed,
        callback=lambda epoch: curve.append((clock(device) - start, epoch.validation_loss)),
    )
    return curve


def fold(rows, seed, device):
    """Each seed holds out another fifth of the rows."""
    count = len(rows[1][0])
    columns = [torch.cat([held, rest]).roll(-seed * count, 0).to(device) for rest, held in zip(*rows, strict=True)]
    return tuple(column[count:] for column in columns), tuple(column[:count] for column in columns)


def lowest(curve):
    return min(loss for _, loss in curve if not math.isnan(loss))


def speed_up(curves):
    """How many times as soon we reach default Adam's best loss. A run that never does is charged twice its time."""
    goal = lowest(curves["Adam"])
    adam, ours = (
        next((seconds for seconds, loss in curves[name] if loss <= goal), 2 * curves[name][-1][0])
        for name in ("Adam", "steepest")
    )
    return adam / ours


def race(name, device="cpu", seeds=SEEDS):
    """The best held-out loss of each method, and the speed-up, as geometric means over the seeds."""
    problem, runs = PROBLEMS[name], []
    rows = problem.rows()
    warm_up = replace(problem, epochs=1)
    our_curve(warm_up, fold(rows, 0, device), 0, device)
    peer_curve(warm_up, fold(rows, 0, device), torch.optim.Adam, 0, device)
    for seed in range(seeds):
        split = fold(rows, seed, device)
        runs.append({"steepest": our_curve(problem, split, seed, device), **peer_curves(problem, split, seed, device)})
    return {
        "network": problem.title,
        "unseen": name in UNSEEN,
        "losses": {method: geometric_mean(lowest(run[method]) for run in runs) for method in runs[0]},
        "speed_up": geometric_mean(map(speed_up, runs)),
        "never_reached": sum(lowest(run["steepest"]) > lowest(run["Adam"]) for run in runs),
    }


def every_network():
    torch.set_num_threads(1)
    return [race(name) for name in PROBLEMS]


RACES = [every_network]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Race train against its peers, and print the table.")
    parser.add_argument("names", nargs="*", default=list(PROBLEMS), help=", ".join(PROBLEMS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seeds", type=int, default=SEEDS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(section([race(name, arguments.device, arguments.seeds) for name in arguments.names]))
