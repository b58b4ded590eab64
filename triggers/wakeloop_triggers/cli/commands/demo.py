from wakeloop_triggers.cli.common import cli


@cli.command
def demo() -> None:
    """Watch a schedule and two webhooks wake an agent. It needs no key and no Redis."""
    from wakeloop_triggers.demo.show import show_demo

    show_demo()
