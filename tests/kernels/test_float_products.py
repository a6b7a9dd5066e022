import numpy as np
import pytest

from streamcov.kernels.float_products import GROUP, add_block, add_window_squares, multiply_windows


def groups(count, depth):
    return np.random.default_rng(count).standard_normal((count, depth, GROUP))


@pytest.mark.parametrize("depth", [1, 2, 88, 512, 3001])
@pytest.mark.parametrize("fresh", [False, True])
def test_windows_of_products(depth, fresh):
    left, right = groups(2, depth), groups(7, depth)
    wanted, out = np.ones((3, 7), bool), np.full((3, GROUP, 7 * GROUP), 5.0)
    wanted[0, 3] = False
    multiply_windows(left, right, np.array([[1, 0], [0, 2], [2, 0]]), wanted, out, fresh)
    expected, start = np.full(out.shape, 5.0), 0 if fresh else 5
    expected[0] = start + left[1].T @ np.hstack(right)
    expected[1, :, : 5 * GROUP] = start + left[0].T @ np.hstack(right[2:])
    expected[0, :, 3 * GROUP : 4 * GROUP] = 5
    np.testing.assert_allclose(out, expected, atol=1e-10)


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
