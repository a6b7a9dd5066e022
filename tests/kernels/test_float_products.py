import numpy as np
import pytest

from streamcov.kernels.float_products import GROUP, add_block, add_window_squares, add_windows


def groups(count, depth):
    return np.random.default_rng(count).standard_normal((count, depth, GROUP))


@pytest.mark.parametrize("depth", [1, 2, 88, 512, 3001])
@pytest.mark.parametrize("skipped", [0, 2])
def test_windows_of_products(depth, skipped):
    left, right, out = groups(4, depth), groups(3, depth), np.full((4, GROUP, 3 * GROUP), 5.0)
    add_windows(left, right, skipped, out)
    partners = np.pad(right, ((skipped, 3), (0, 0), (0, 0)))
    np.testing.assert_allclose(out, [5 + left[k].T @ np.hstack(partners[k : k + 3]) for k in range(4)], atol=1e-10)


@pytest.mark.parametrize("depth", [1, 1024])
def test_squared_products_by_offset(depth):
    left, right, sums = groups(5, depth), groups(7, depth), np.ones((4, GROUP**2))
    add_window_squares(left, right, np.empty(GROUP**2), sums)
    expected = [1 + sum((a.T @ b) ** 2 for a, b in zip(left, right[k:], strict=False)) for k in range(4)]
    np.testing.assert_allclose(sums.reshape(4, GROUP, GROUP), expected, rtol=1e-11)


def test_gram_matrices_of_three_blocks_at_three_widths():
    blocks, rings, norms = groups(3, 9), np.empty((1, 6, GROUP**2)), np.zeros(6)
    for number, block in enumerate(blocks):
        add_block(
            block[None], block[None], np.array([[0, 0, 2]]), rings, np.arange(0, 7, 2), number, number == 2, norms
        )
    a, b, c = ((block.T @ block).ravel() for block in blocks)
    expected = [
        a @ a + b @ b + c @ c,
        a @ b + b @ c,
        (a + b) @ (a + b) + c @ c,
        (a + b) @ c,
        np.sum((a + b + c) ** 2),
        0,
    ]
    np.testing.assert_allclose(norms, 2 * np.array(expected))
    np.testing.assert_allclose(rings[0, 4], a + b + c, atol=1e-12)
