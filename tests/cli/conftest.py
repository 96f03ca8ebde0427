import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from steepest.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in an empty folder and checks its exit status. Text is split at spaces."""
    monkeypatch.chdir(tmp_path)

    def invoke(words, *more, status=0, stdin=None):
        result = CliRunner().invoke(main, [*words.split(), *map(str, more)], stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def ask(run):
    """Runs a command with --json and gives its object."""
    return lambda *words, **options: json.loads(run(*words, "--json", **options).stdout)


@pytest.fixture
def plants(tmp_path):
    """Seeded rows, also saved as plants.csv."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"water": rng.normal(size=200), "light": rng.normal(5, 2, 200)})
    frame["soil"] = rng.choice(["clay", "loam", "sand"], 200)
    score = frame.water - 0.2 * frame.light + (frame.soil == "loam")
    frame["grew"] = np.where(score + rng.logistic(size=200) > 0, "yes", "no")
    frame["buds"] = rng.poisson(np.exp(score / 2 + 1))
    frame["pots"] = rng.integers(1, 4, 200)
    frame.to_csv(tmp_path / "plants.csv", index=False)
    return frame
