"""Talking to models: the litellm client, structured replies and the embedded model."""
