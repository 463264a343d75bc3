"""Models that answer inside this process, without litellm. `inherit_mas.testing` registers them."""

from collections.abc import Awaitable, Callable

from inherit_mas.models.model import Model
from inherit_mas.models.types import Reply, Resolved

Handler = Callable[[Model, Resolved], Awaitable[Reply]]
"""Makes one attempt at a request, as `client.send` does."""

HANDLERS: dict[str, Handler] = {}
"""By model name."""
