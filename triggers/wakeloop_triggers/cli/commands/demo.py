from wakeloop_triggers.cli.common import cli


@cli.command
def demo() -> None:
    """Watch a schedule and two webhooks wake an agent, with no key."""
    from wakeloop_triggers.demo.show import show_demo

    show_demo()
