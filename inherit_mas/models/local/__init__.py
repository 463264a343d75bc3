"""The embedded model: weights fetched by name and served from this process. Importing it is cheap."""

from inherit_mas.models.local.cache import Weights, weights
from inherit_mas.models.local.server import Server, serve, slots

__all__ = ["Server", "Weights", "serve", "slots", "weights"]
