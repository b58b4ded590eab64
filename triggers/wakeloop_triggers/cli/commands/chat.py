import sys

from wakeloop.errors import InvalidInput
from wakeloop_triggers.cli.common import Config, cli
from wakeloop_triggers.cli.connecting import with_client
from wakeloop_triggers.cli.options import AgentName, SessionKey, Tenant, Url


@cli.command
def chat(
    *,
    agent: AgentName = None,
    session: SessionKey = None,
    tenant: Tenant = None,
    url: Url = None,
    config: Config = None,
) -> int:
    """Talk to an agent, in a terminal UI.

    With no worker running for this project, one is started for as long as the chat lasts.
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()):
        raise InvalidInput("The chat needs a terminal. In a script, use `wakeloop run`.")
    from wakeloop_triggers.tui.launch import launch

    return with_client(
        url, config, lambda client: launch(client, agent, session, tenant), anywhere=True
    )
