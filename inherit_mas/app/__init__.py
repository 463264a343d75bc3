"""Wires the other layers together: loads a job, runs it, and applies or verifies its results."""
