"""The `wakeloop` command. Each module of commands/ adds its own, and imports little until run."""

import importlib
import os
import pkgutil
import sys

from cyclopts import CycloptsError

from wakeloop.errors import ConfigError, InvalidInput, NotFound, WakeloopError
from wakeloop_triggers.cli import commands
from wakeloop_triggers.cli.common import cli, note


def main() -> None:
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}")
    try:
        sys.exit(cli(exit_on_error=False, result_action="return_value") or 0)
    except CycloptsError:
        sys.exit(2)
    except WakeloopError as error:
        note(f"Error: {error}")
        sys.exit(2 if isinstance(error, ConfigError | InvalidInput | NotFound) else 1)
    except BrokenPipeError:  # As in `wakeloop runs | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
