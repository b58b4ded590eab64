"""The projects that `wakeloop init` can write: a starter, and the examples."""

import os
import re
from pathlib import Path

from wakeloop.errors import InvalidInput, suggest

STARTER = "starter"
_HERE = Path(__file__).parent
_SCHEMA = "wakeloop.schema.json"
_INCIDENTAL = ".gitignore", ".env.example", "README.md", _SCHEMA
"""A folder may have its own of these, and the project still works."""
_IGNORED = ".env", ".wakeloop", "__pycache__"


def templates() -> dict[str, Path]:
    """A wheel has the examples inside the package, and a checkout at its top."""
    examples = _HERE / "examples"
    if not examples.is_dir():
        examples = _HERE.parents[2] / "examples"
    found = sorted(file.parent for file in examples.glob("*/wakeloop.toml"))
    return {folder.name: folder for folder in (_HERE / STARTER, *found)}


def summary(template: Path) -> str:
    if not (readme := template / "README.md").exists():
        return "One agent with two small tools"
    return readme.read_text("utf-8").partition("\n")[0].lstrip("# ")


def write_project(template: str, folder: Path) -> dict[str, bool]:
    """Each file's name, and whether it was written. One that exists is never touched."""
    if template not in (known := templates()):
        raise InvalidInput(f"There is no template {template!r}. {suggest(template, known)}")
    files = _files(known[template])
    taken = [name for name in files if os.path.lexists(folder / name)]
    if clashes := [name for name in taken if name not in _INCIDENTAL]:
        raise InvalidInput(
            f"{folder.absolute()} already has {' and '.join(clashes)}, so nothing was written. "
            "Name a new folder: wakeloop init FOLDER"
        )
    try:
        for name in files.keys() - taken:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:
                file.write(files[name])
    except OSError as error:
        raise InvalidInput(f"Cannot write {error.filename}: {error.strerror}.") from None
    return {name: name not in taken for name in sorted(files)}


def _files(template: Path) -> dict[str, bytes]:
    from wakeloop_triggers.cli.schema import schema_text

    files = {
        str(name): path.read_bytes()
        for path in template.rglob("*")
        if path.is_file() and set((name := path.relative_to(template)).parts).isdisjoint(_IGNORED)
    }
    toml = re.sub(r"\A#:schema .*\n+", "", files["wakeloop.toml"].decode())
    variables = re.findall(r"(?<!\$)\$\{(\w+)\}", re.sub(r"(?m)^\s*#.*", "", toml))
    usual = {
        ".env.example": "".join(
            f"{v}=\n" for v in dict.fromkeys(["ANTHROPIC_API_KEY", *variables])
        ),
        ".gitignore": "".join(f"{name}\n" for name in _IGNORED),
        _SCHEMA: schema_text(),
    }
    files["wakeloop.toml"] = f"#:schema ./{_SCHEMA}\n\n{toml}".encode()
    return {name: text.encode() for name, text in usual.items()} | files
