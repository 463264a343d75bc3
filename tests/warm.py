"""Preloaded by the fork server, so that each process a test kills need not import litellm anew."""

import os
import sys

import inherit_mas.cli.progress  # noqa: F401
from inherit_mas.cli import main
from inherit_mas.models.client import litellm

litellm()


def command(folder, arguments):
    os.chdir(folder)
    with open(os.devnull, "w") as sys.stdout:  # noqa: PTH123
        main(list(map(str, arguments)))
