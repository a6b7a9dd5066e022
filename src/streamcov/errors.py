"""The one error that means "change the call or the input"."""


class InputError(ValueError):
    """A wrong call or bad input. The message names the cause and the remedy; the command line exits 2."""


class ConvergenceError(ArithmeticError):
    """An iteration did not reach its tolerance, so there is no answer to give."""
