import os
import shlex
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from wakeloop_triggers.cli.common import cli, note, print_text
from wakeloop_triggers.cli.templates import STARTER, summary, templates, write_project

Template = Annotated[
    str, Parameter(name=("--template", "-t"), completer=lambda _: list(templates()))
]


@cli.command
def init(
    folder: Path = Path(),
    /,
    *,
    template: Template = STARTER,
    listing: Annotated[bool, Parameter(name="--list")] = False,
) -> None:
    """Start a project, from a small starter or an example.

    Args:
        folder: It is made if need be. No file in it is overwritten.
        template: What to start from.
        listing: List the templates.
    """
    if listing:
        from wakeloop_triggers.cli.tables import print_table

        rows = [(name, summary(path)) for name, path in templates().items()]
        print_table(("TEMPLATE", "ABOUT"), rows, cut={"ABOUT": 1})
        return
    written = write_project(template, folder)
    for name, is_new in written.items():
        print_text(f"{'wrote' if is_new else 'kept '} {folder / name}")
    if not written[".gitignore"]:
        note("\nSee that your .gitignore lists .env, which will hold your keys.")
    note("\n  ".join(["\nNext:", *_next_steps(template, folder, written)]))


def _next_steps(template: str, folder: Path, written: dict[str, bool]) -> list[str]:
    steps = [] if folder.resolve() == Path.cwd() else [f"cd {shlex.quote(str(folder))}"]
    has_key = template == STARTER and os.environ.get("ANTHROPIC_API_KEY")
    if not has_key and not (folder / ".env").exists():
        steps.append("cp .env.example .env     # and fill it in")
    if template != STARTER:
        readme = folder if written.get("README.md") else templates()[template]
        return [*steps, "wakeloop check", f"# Then follow {readme.absolute() / 'README.md'}"]
    return [
        *steps,
        'wakeloop run "What time is it in Tokyo?"',
        "wakeloop chat            # talk to it",
        "wakeloop up --reload     # schedules, webhooks and the web console",
    ]


@cli.command
def schema() -> None:
    """Print the JSON Schema of wakeloop.toml, for editors."""
    from wakeloop_triggers.cli.schema import schema_text

    print(schema_text(), end="")


@cli.command
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a script for completion with the Tab key.

    Args:
        shell: Add `source <(wakeloop completion bash)`, or the like, to its start-up file.
    """
    print(cli.generate_completion(shell=shell))
    if shell == "zsh":  # The script is made to be loaded from $fpath, and not to be sourced.
        print("compdef _cyclopts_wakeloop wakeloop")
