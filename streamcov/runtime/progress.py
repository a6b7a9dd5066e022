"""A bar on a terminal, and plain lines in a log."""

import sys
import time

from tqdm.auto import tqdm

LINE_SECONDS, LINE_SHARE = 2, 0.1  # both must pass between two lines


class Progress:
    def __init__(self, title: str, total: float, done: float, quiet: bool) -> None:
        self._bar = tqdm(
            desc=title,
            total=total,
            initial=done,
            bar_format="{desc:<18}{percentage:3.0f}% {bar} {elapsed}, {remaining} left",
            disable=quiet or None,  # None: only on a terminal
            leave=False,
            smoothing=0,
        )
        self._title, self._total, self._done, self._logs = title, total, done, not quiet and self._bar.disable
        self._first = self._last = time.monotonic(), done

    def add(self, cost: float) -> None:
        cost, now = min(cost, self._total - self._done), time.monotonic()
        self._done += cost
        self._bar.update(cost)
        if self._logs and now >= self._last[0] + LINE_SECONDS and self._done > self._last[1] + LINE_SHARE * self._total:
            left = (now - self._first[0]) * (self._total - self._done) / (self._done - self._first[1])
            share = self._done / self._total
            print(f"{self._title}: {share:.0%}, {tqdm.format_interval(left)} left", file=sys.stderr, flush=True)
            self._last = now, self._done

    def close(self) -> None:
        self._bar.close()
