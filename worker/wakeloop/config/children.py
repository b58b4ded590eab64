"""The command lines and environments that settings give to child processes."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from wakeloop.config.credentials import keep_credentials


def _check_environment(table: dict[str, str]) -> dict[str, str]:
    keep_credentials(table.items())
    for name, value in table.items():
        if not name or "=" in name or "\0" in name + value:
            raise ValueError("a variable needs a name without '=', and cannot hold NUL.")
    return table


def _refuse_one_string(command: Any) -> Any:
    if isinstance(command, str):
        raise ValueError('must be a list of words, such as ["program", "--option"].')
    return command


Command = Annotated[list[str], BeforeValidator(_refuse_one_string)]
Environment = Annotated[dict[str, str], AfterValidator(_check_environment)]
