"""The weights by distance. Each taper is a polynomial on a few pieces, so running sums give it at every τ at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamcov.kernels.moments import Floats

# Gaspari and Cohn's equation 4.10, by powers of z = 2 distance / τ: for z below 1, and from there to 2.
GASPARI_COHN = (
    {0: 1, 2: -5 / 3, 3: 5 / 8, 4: 1 / 2, 5: -1 / 4},
    {-1: -2 / 3, 0: 4, 1: -5, 2: 5 / 3, 3: 5 / 8, 4: -1 / 2, 5: 1 / 12},
)


@dataclass(frozen=True, slots=True)
class _Piece:
    """From `start` up to `stop`, the weight is the sum of ``factor * (distance / scale) ** power``."""

    start: Any
    stop: Any
    scale: Any
    factors: dict[int, Any]

    def squared(self) -> Iterator[tuple[int, Any]]:
        for power in {a + b for a in self.factors for b in self.factors}:
            yield power, sum(f * self.factors[power - a] for a, f in self.factors.items() if power - a in self.factors)


@dataclass(frozen=True, slots=True)
class Taper:
    name: str
    by_index: bool  # the linear taper then falls over a whole number of lags
    alpha: float = 0.0  # each weight w becomes α + (1 − α) w, which `sums` leaves out

    def _pieces(self, tau: Any) -> list[_Piece]:
        if self.name == "band":
            return [_Piece(0, tau, 1, {0: 1})]
        if self.name == "linear":
            ramp = np.maximum(tau // 2, 1) if self.by_index else tau / 2
            return [_Piece(0, tau - ramp, 1, {0: 1}), _Piece(tau - ramp, tau, ramp, {0: tau / ramp, 1: -1})]
        return [_Piece(0, tau / 2, tau / 2, GASPARI_COHN[0]), _Piece(tau / 2, tau, tau / 2, GASPARI_COHN[1])]

    def weights(self, distances: Any, tau: float) -> Floats:
        weights = np.zeros(len(distances))
        for piece in self._pieces(tau):
            inside = (distances >= piece.start) & (distances < piece.stop)
            z, lowest, total = distances[inside] / piece.scale, min(piece.factors), 0.0
            for power in range(max(piece.factors), lowest - 1, -1):
                total = total * z + piece.factors.get(power, 0)
            weights[inside] = total * z**lowest
        return self.alpha + (1 - self.alpha) * weights.clip(0, 1)

    def reach(self, tau: float) -> float:
        """A distance from which no pair has a weight. With an α, τ is already about as far as any pair."""
        return 2 * tau if self.alpha else tau

    def sums(self, values: Floats, distances: Floats, taus: Floats, squared: bool = False) -> Floats:
        """For each τ, the sum of `values` times the weights at these rising distances, or their squares."""
        total, unit = np.zeros(len(taus)), float(taus[-1])  # in this unit no power overflows
        for piece in self._pieces(taus):
            start, stop = distances.searchsorted(piece.start), distances.searchsorted(piece.stop)
            for power, factor in piece.squared() if squared else piece.factors.items():
                terms = values * np.where(distances > 0, distances / unit, power <= 0) ** power if power else values
                # Each running sum starts where its terms are least, so that a difference keeps its digits.
                running = np.append(0, np.cumsum(terms)) if power >= 0 else -np.append(np.cumsum(terms[::-1])[::-1], 0)
                total += (running[stop] - running[start]) * (
                    factor * (unit / piece.scale) ** power if power else factor
                )
        return total
