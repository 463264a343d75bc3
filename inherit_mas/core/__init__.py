"""The values that every other layer shares: tasks, environments, tools, workflows, settings, events and errors."""
