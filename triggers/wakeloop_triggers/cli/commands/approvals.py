from pathlib import Path

from wakeloop_triggers.cli.common import Config, cli, operator, print_text, to_json, with_app


@cli.command
def approve(approval: str, /, *, config: Config = None) -> None:
    """Let a waiting tool call run."""
    _answer(config, approval, True, None)


@cli.command
def reject(approval: str, /, *, reason: str | None = None, config: Config = None) -> None:
    """Refuse a waiting tool call.

    Args:
        reason: What the model is told.
    """
    _answer(config, approval, False, reason)


def _answer(config: Path | None, approval: str, yes: bool, reason: str | None) -> None:
    answered = with_app(
        config,
        lambda app: app.store.approvals.answer(approval, approve=yes, by=operator(), reason=reason),
    )
    print_text(f"{answered.state}: {answered.tool} {to_json(answered.arguments)}")
