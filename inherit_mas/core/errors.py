"""The errors a user can meet. Each message says what to change; the class says whose mistake it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class InheritError(Exception):
    """The base of the errors that Inherit-MAS raises. By itself, it means that the work could not be done."""

    exit_status = 1


class InputError(InheritError):
    """An error in an argument, a setting or a file. The message says what to change."""

    exit_status = 2


class Misuse(InputError):
    """A function of the user's returned something that it may not. Every task would meet it, so the run stops."""


class ProviderError(InheritError):
    """A refusal by a model's provider that will hold for every call, such as a bad key or an unknown model."""


class Unauthenticated(InheritError):
    """A task that `authenticate` did not pass."""


class CheckFailed(InheritError):
    """A served team's output failed its `check`. The message says what was found."""

    output: Any = None
    """The output that failed, as the check was given it."""


class Stopped(InheritError):
    """An early stop with everything saved, as when a budget runs out. Run again, and what was paid for is inherited.

    `apply` raises it when the outcome of a write is unknown.
    """

    exit_status = 3
    batch: Any = None
    """From `evolve_many`: the `Batch` as far as it got."""


class OverBudget(Stopped):
    """A stop because the budget has no room for the next step."""


class GateFailed(InheritError):
    """A team's score is under `fail_under`, or is shown to be worse than that of the team it was held `against`."""

    exit_status = 4
    batch: Any = None
    """From `Team.evaluate`: the team's `Batch`."""


class Abstained(InheritError):
    """A team's refusal to answer a task, because it is less sure than its `min_precision` allows."""


class Refusal(Exception):
    """An exception that a tool raises to turn a call down. The model reads its message, and can try again.

    Example:
        >>> def population(city: str) -> int:
        ...     if city != "Vienna":
        ...         raise Refusal("only Vienna is known")
        ...     return 2_000_000
    """


def missing_extra(extra: str, purpose: str) -> InputError:
    return InputError(f'{purpose} needs the `{extra}` extra. In a clone of the project, run: pip install ".[{extra}]"')


@contextmanager
def prefixed(place: object, kind: type[Exception] = InputError) -> Iterator[None]:
    """Start the message of any error of this kind in the block with the place where it arose."""
    try:
        yield
    except kind as error:
        raise kind(f"{place}: {error}") from None


def explain(error: Exception) -> str:
    """One line for a person or a model. Pydantic's own text holds links and its version, which is noise."""
    from pydantic import ValidationError  # late, to keep `--help` quick

    if isinstance(error, ValidationError):
        return "; ".join(
            ": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")]))
            for e in error.errors()[:5]
        )
    return str(error) or type(error).__name__
