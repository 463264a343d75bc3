"""The errors a user can meet. Each message says what to change; the class says whose mistake it was."""


class InheritError(Exception):
    """The work could not be done."""

    exit_status = 1


class InputError(InheritError):
    """An argument or a file is wrong."""

    exit_status = 2


class ProviderError(InheritError):
    """The provider will refuse every call until a setting changes."""


class Stopped(InheritError):
    """The run stopped early with everything saved, and can be resumed."""

    exit_status = 3


class Refusal(Exception):
    """Raised by a tool to turn a call down with a message for the model."""


def missing_extra(extra: str, purpose: str) -> InputError:
    return InputError(f'{purpose} needs the `{extra}` extra. In a clone of the project, run: pip install ".[{extra}]"')


def explain(error: Exception) -> str:
    """One line for a person or a model. Pydantic's own text holds links and its version, which is noise."""
    from pydantic import ValidationError  # late, to keep `--help` quick

    if isinstance(error, ValidationError):
        return "; ".join(
            ": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")]))
            for e in error.errors()[:5]
        )
    return str(error) or type(error).__name__
