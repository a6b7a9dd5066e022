"""The back ends that this processor has. A new one is listed here, and named in `options.SCREENS`."""

from streamcov.backends.screen.base import ScreenBackend
from streamcov.backends.screen.plain import PlainScreen
from streamcov.backends.screen.x86 import working_screens


def screen_backends(only_fast: bool = False) -> list[ScreenBackend]:
    """Some instructions work on many processors, and are fast on few."""
    return [*(each for each in working_screens() if each.instructions.is_fast or not only_fast), PlainScreen()]
