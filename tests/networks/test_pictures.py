import numpy as np
import pytest

from steepest import InputError, train
from tests.networks.helpers import DATA, HELD_OUT, mlp, squared


def test_both_losses_are_drawn_and_tabulated(tmp_path):
    result = train(mlp(), squared, DATA, HELD_OUT, epochs=4)
    ax = result.plot(path=tmp_path / "run.png").axes[0]
    drawn = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_array_equal(drawn["training"], result.history.loss)
    np.testing.assert_array_equal(drawn["held-out"], result.history.validation_loss)
    assert (ax.get_xlabel(), drawn["weights kept"]) == ("epoch", result.validation_loss)
    for page in result._repr_html_(), result.report(tmp_path / "run.html").read_text("utf-8"):
        assert "held-out loss" in page and f"{result.history.validation_loss[2]:.5g}" in page
    with pytest.raises(InputError, match="no surface picture"):
        result.plot("surface")


def test_a_run_that_diverged_is_drawn(tmp_path):
    result = train(mlp(), squared, DATA, method="gd", lr=1e4)
    assert np.isfinite(result.plot(path=tmp_path / "run.png").axes[0].get_ylim()).all()
    assert "diverged" in result.report(tmp_path / "run.html").read_text("utf-8")
