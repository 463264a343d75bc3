"""What every download from the Hugging Face hub shares."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from inherit_mas.core.errors import InputError, explain


@contextmanager
def hub_errors(repo: str, offline: str) -> Iterator[None]:
    """Turn a failed download in the block into an InputError. `offline` says how to do without the hub."""
    try:
        yield
    except HFValidationError as error:
        raise InputError(f"{repo!r} is neither a file nor the name of a Hugging Face repository.") from error
    except HfHubHTTPError as error:
        raise InputError(
            f"Hugging Face did not serve {repo} (HTTP {error.response.status_code}). "
            "Check the name, and set HF_TOKEN if the repository is private or gated."
        ) from error
    except Exception as error:  # Its HTTP and Xet clients share no error class.
        raise InputError(
            f"Cannot download {repo} ({explain(error).splitlines()[0].rstrip('.')}). "
            f"Check the connection, or {offline}."
        ) from error
