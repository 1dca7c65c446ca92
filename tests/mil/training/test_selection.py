import numpy as np
import pytest

from core.mil.training.selection import select_members

SCORES = np.array([[0.6, 0.7, 0.8, 0.75], [0.9, 0.5, 0.5, 0.5]])


@pytest.mark.parametrize(
    ("procedure", "members"),
    [
        ("NCV", [(0, None)]),
        ("NECV", [(0, 2), (0, 3), (0, 1), (0, 0)]),
        ("NECV-3", [(0, 2), (0, 3), (0, 1)]),
        ("NECV-1", [(0, 2)]),
        ("NBFCV", [(1, 0), (0, 2), (0, 3), (0, 1)]),
        ("NBFCV-3", [(1, 0), (0, 2), (0, 3)]),
        ("NBFCV-1", [(1, 0)]),
    ],
)
def test_procedure_selects_expected_members(procedure, members):
    assert select_members(procedure, SCORES, np.ones_like(SCORES)).members == members


def test_lower_loss_breaks_ties():
    assert select_members("NECV-1", np.ones((2, 2)), np.array([[0.5, 0.5], [0.4, 0.3]])).members == [(1, 1)]
