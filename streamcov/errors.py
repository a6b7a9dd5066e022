"""The exceptions and the log. Neither ever shows a URL's secrets.

Messages are written once, in the words of the command line. `in_python` respells them for Python's callers.
"""

import logging
import re
import sys
from typing import Any

CUT = "***"  # stands where a secret was
PASSWORD = re.compile(r"(?<=://)[^/\s]*(?=@)")
# A lone question mark may be a wildcard, but not on the web.
QUERY = re.compile(r"""(https?://[^\s?]*\?|://[^\s?]*\?(?=\S*=))[^\s'"]*?(?=[.,:;)]*([\s'"]|$))""")

# Our own flags, each with the words that can be its value, or with None if it is a switch. `options` adds its own.
FLAGS: dict[str, tuple[str, ...] | None] = {"--what": ("graph", "band", "rejected", "correlation"), "--parameter": ()}
NAMES = {"INPUT": "`data`", "streamcov update": "streamcov.update()"}
QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""
WORD_START, WORD_END = r"(?<![^\s(])", r"(?=[.,:;)]*(?:\s|$))"
COMMAND_WORDS = re.compile(
    rf"""{QUOTED}  # the user's own text, which is matched in order to pass over it
    | {WORD_START} (?: (?<=as\ )INPUT | (?<=right\ )INPUT | streamcov\ update ) {WORD_END}
    | {WORD_START} (?P<flag>--[a-z-]+) {WORD_END} (?: \ (?P<next> {QUOTED} | -?\w\S*? {WORD_END} ) )?""",
    re.VERBOSE,
)


def public(value: Any) -> Any:
    """Text, or JSON values, without the login and the query of any URL."""
    if isinstance(value, dict):
        return {key: public(each) for key, each in value.items()}
    if isinstance(value, list):
        return [public(each) for each in value]
    if isinstance(value, str) and "://" in value:
        return QUERY.sub(rf"\1{CUT}", PASSWORD.sub(CUT, value))
    return value


def lacks_secret(value: Any) -> bool:
    return f"://{CUT}@" in str(value) or f"?{CUT}" in str(value)


def cause(error: BaseException, where: Any) -> BaseException | None:
    """For `raise ... from`. A library's own traceback would repeat the URL."""
    return error if public(str(where)) == str(where) and not lacks_secret(where) else None


def _respell(found: re.Match[str]) -> str:
    flag, word = found["flag"], found["next"] or ""
    if flag not in FLAGS:
        return NAMES.get(found[0], found[0])
    rest = found[0].removeprefix(flag)
    name, values = flag.removeprefix("--").replace("-", "_"), FLAGS[flag]
    if values is None:
        return f"{name}=True{rest}"
    if re.fullmatch(rf"{QUOTED}|-?[\d.]+(e[+-]?\d+)?", word):
        return f"{name}={word}"
    if word[:1].isdigit() or word.partition(":")[0] in values:
        return f'{name}="{word}"'
    return f"`{name}`{rest}"


def in_python(message: str) -> str:
    """The message with Python's parameters in place of our flags.

    >>> print(in_python("Raise --max-output, or give --threshold cv, --tau 3 or --overwrite."))
    Raise `max_output`, or give threshold="cv", tau=3 or overwrite=True.
    """
    return COMMAND_WORDS.sub(_respell, message)


def _as_written(message: str) -> str:
    """A message that quotes the InputError being handled got it in Python's spelling. This undoes that."""
    handled = sys.exception()
    return message.replace(str(handled), handled.command_line) if isinstance(handled, InputError) else message


class InputError(ValueError):
    """A wrong call or bad input. The message names the cause and the remedy; the command line exits 2."""

    def __init__(self, message: str) -> None:
        super().__init__(public(_as_written(message)))

    @property
    def command_line(self) -> str:
        """The message with flags such as ``--max-output``, where ``str(error)`` has parameters."""
        return self.args[0]

    def __str__(self) -> str:
        return in_python(self.command_line)


class ConvergenceError(ArithmeticError):
    """An iteration did not reach its tolerance, so there is no answer to give."""


def _make_public(record: logging.LogRecord) -> bool:
    record.msg = public(_as_written(str(record.msg)))
    return True


logging.getLogger("streamcov").addFilter(_make_public)
