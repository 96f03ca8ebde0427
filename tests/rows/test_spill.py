from pathlib import Path

import numpy as np
import pytest

from steepest.rows import spill as spills
from steepest.rows.sources.streamed import SpilledRows
from steepest.rows.spill import Spill

OPEN_FILES = Path("/proc/self/fd")


def filled(items, room=0):
    spill = Spill(room)
    for item in items:
        spill.append(item, item[0].nbytes)
    return spill


def test_items_come_back_the_same_from_memory_and_from_disk():
    items = [(np.asfortranarray(np.arange(6.0 * n).reshape(-1, 3)), f"item {n}", None) for n in (2, 50, 0, 9)]
    spill = filled(items, room=100)
    assert (spill[0] is items[0], spill[1] is items[1]) == (True, False)
    np.testing.assert_equal(list(spill), items)
    assert spill[1][0].flags.f_contiguous and spill[1][0].flags.aligned


@pytest.mark.skipif(not OPEN_FILES.exists(), reason="counts open files")
def test_draining_frees_files_one_by_one_and_leaves_items_in_use_whole(monkeypatch):
    monkeypatch.setattr(spills, "SMALLEST_FILE_BYTES", 1)
    spill = filled((np.full(1000, n),) for n in range(10))
    first = spill[0]
    counts = [len(list(OPEN_FILES.iterdir())) for _ in spill.drain()]
    assert (np.diff(counts) < 0).all()
    assert first[0].tolist() == [0] * 1000


@pytest.mark.parametrize("rng", [None, np.random.default_rng(0)])
def test_an_epoch_has_each_row_once_in_pieces_that_fit(rng):
    parts = np.split(np.arange(5000.0), [1, 700, 3000])
    rows = SpilledRows(filled((np.outer(y, [1, 2]), y, None, None) for y in parts), 1, sample_bytes=16_000)
    pieces = list(rows.changed(lambda block: block.reweighted(block.y)).pieces(rng))
    y = np.concatenate([piece.y for piece in pieces])
    assert (sorted(y) if rng else y.tolist()) == list(range(5000))
    for piece in pieces:
        np.testing.assert_array_equal([piece.X.data[:, 0], piece.weights], [piece.y, piece.y])
        assert piece.X.nbytes < 1.05 * rows.sample_bytes
        assert rng is None or piece.y.mean() == pytest.approx(2500, rel=0.05)
