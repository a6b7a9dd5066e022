import numpy as np
import pytest

from streamcov.kernels.spectrum import LANES, add_power
from streamcov.kernels.transpose import transpose_into


@pytest.mark.parametrize("size", [4, 64, 1024])
def test_the_power_is_that_of_the_polynomial_at_the_roots_of_c(size):
    rng = np.random.default_rng(0)
    series = rng.standard_normal((size, LANES)) + 1j * rng.standard_normal((size, LANES))
    angles = [rng.uniform(0, 2 * np.pi, (1, LANES))]  # of c, level by level
    while len(angles[-1]) < size:
        angles.append(((angles[-1][:, None] + 2 * np.pi * np.arange(4)[:, None]) / 4).reshape(-1, LANES))
    roots, power = np.exp(1j * np.vstack(angles[:-1]) / 4), np.ones((size, LANES))
    add_power(np.hstack([series.real, series.imag]), np.hstack([roots.real, roots.imag]), power)
    values = [np.polyval(series[::-1, lane], np.exp(1j * angles[-1][:, lane])) for lane in range(LANES)]
    np.testing.assert_allclose(power, 1 + abs(np.transpose(values)) ** 2, rtol=1e-9)


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (7, 9), (8, 8), (19, 531)], ids=str)
def test_a_transpose_fills_its_rows_and_no_others(dtype, shape):
    values = np.random.default_rng(0).integers(1, 100, shape).astype(dtype)
    out = np.zeros((shape[1], shape[0] + 5), dtype)
    transpose_into(values, out, 3)
    np.testing.assert_array_equal(out, np.pad(values.T, ((0, 0), (3, 2))))
