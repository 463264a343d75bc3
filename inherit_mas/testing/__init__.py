"""A scripted model for tests of your own tools and teams. It needs no key or network, and does not import litellm."""

from inherit_mas.testing.model import ScriptedModel
from inherit_mas.testing.prompts import ModelRequest
from inherit_mas.testing.replies import Fail, Say

__all__ = ["Fail", "ModelRequest", "Say", "ScriptedModel"]
