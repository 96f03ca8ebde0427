import matplotlib.pyplot as plt
import pytest

import steepest
from tests.cli.conftest import run  # noqa: F401

plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.close("all")
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def valley():
    return steepest.minimize("(1 - x)^2 + 100*(y - x^2)^2", [-1.2, 1])
