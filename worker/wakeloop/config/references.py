"""Finds the Python object that a `module:name` setting refers to."""

import importlib
import sys
from pathlib import Path
from typing import Any

from wakeloop.errors import ConfigError, describe, suggest


def resolve(reference: str, folder: Path) -> Any:
    """Import `module:name`, looking in the configuration's folder first."""
    module_name, _, name = reference.partition(":")
    if not module_name or not name:
        raise ConfigError(f"{reference!r} must have the form module:name.")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"cannot import {module_name!r}. {describe(error)}") from error
    if not hasattr(module, name):
        own, found = folder / f"{module_name}.py", Path(getattr(module, "__file__", None) or "")
        if own.is_file() and found.resolve() != own.resolve():
            raise ConfigError(f"another module named {module_name!r} hides {own}. Rename the file.")
        public = [known for known in vars(module) if not known.startswith("_")]
        raise ConfigError(f"module {module_name!r} has no {name!r}. {suggest(name, public)}")
    return getattr(module, name)
