"""The exceptions and the log. Neither ever shows a URL's secrets."""

import logging
import re
from typing import Any

CUT = "***"  # stands where a secret was
PASSWORD = re.compile(r"(?<=://)[^/\s]*(?=@)")
# A lone question mark may be a wildcard, but not on the web.
QUERY = re.compile(r"""(https?://[^\s?]*\?|://[^\s?]*\?(?=\S*=))[^\s'"]*?(?=[.,:;)]*([\s'"]|$))""")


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


class InputError(ValueError):
    """A wrong call or bad input. The message names the cause and the remedy; the command line exits 2."""

    def __init__(self, message: str) -> None:
        super().__init__(public(message))


class ConvergenceError(ArithmeticError):
    """An iteration did not reach its tolerance, so there is no answer to give."""


def _make_public(record: logging.LogRecord) -> bool:
    record.msg = public(record.msg)
    return True


logging.getLogger("streamcov").addFilter(_make_public)
