"""With this folder on PYTHONPATH, a process answers its own requests to the scripted model with the usual replies."""

from inherit_mas.testing import ScriptedModel
from tests.scripted import MODEL, broken_rule


def within_the_rules(asked):
    assert not (rule := broken_rule(asked.body)), rule


ScriptedModel(within_the_rules, name=MODEL).__enter__()
