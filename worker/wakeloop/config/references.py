"""Finds the Python object that a `module:name` setting refers to."""

import importlib
import sys
import traceback
from pathlib import Path
from typing import Any

from wakeloop.errors import ConfigError, describe, suggest


def resolve(reference: str, folder: Path) -> Any:
    """Import `module:name`, looking in the configuration's folder first."""
    module_name, _, name = reference.partition(":")
    if not module_name or not name:
        raise ConfigError(f"{reference!r} must have the form module:name.")
    if module_name.endswith(".py") and (folder / module_name).is_file():
        dotted = ".".join(Path(module_name).with_suffix("").parts)
        raise ConfigError(f"name the module, not its file: {dotted}:{name}")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        problem = f"{describe(error)}{_place(error, folder)}"
        raise ConfigError(f"cannot import {module_name!r}. {problem}") from error
    if not hasattr(module, name):
        own, found = folder / f"{module_name}.py", Path(getattr(module, "__file__", None) or "")
        if own.is_file() and found.resolve() != own.resolve():
            raise ConfigError(f"another module named {module_name!r} hides {own}. Rename the file.")
        public = [known for known in vars(module) if not known.startswith("_")]
        raise ConfigError(f"module {module_name!r} has no {name!r}. {suggest(name, public)}")
    return getattr(module, name)


def _place(error: BaseException, folder: Path) -> str:
    """The last line of the user's own code that the error passed through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if (
            file.is_relative_to(folder)
            and "site-packages" not in file.parts
            and file != Path(__file__)
        ):
            return f" ({file.relative_to(folder)}, line {frame.lineno})"
    return ""
