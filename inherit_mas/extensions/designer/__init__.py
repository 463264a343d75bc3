"""The learned designer (ARG-Designer, arXiv 2507.18224): a small network that writes a task's first workflow.

Importing this is cheap: JAX and the sentence encoder are loaded with a designer.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from inherit_mas.core.errors import missing_extra

if TYPE_CHECKING:
    from inherit_mas.extensions.designer.designer import Designer

__all__ = ["Designer", "load_designer"]


def load_designer(path: Path) -> "Designer":
    """Load a designer with its encoder, so that whatever is wrong shows before a token is spent."""
    with needing_extra():
        from inherit_mas.extensions.designer.designer import Designer

    return Designer(path)


@contextmanager
def needing_extra() -> Iterator[None]:
    """Wrap imports that need JAX or ONNX Runtime, so that a missing one says how to install it."""
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing_extra("designer", "A learned designer") from error
