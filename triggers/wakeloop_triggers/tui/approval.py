"""Asks about one approval at a time, with its exact arguments."""

from textual.app import ComposeResult
from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.widgets import Button, Static

from wakeloop.client import AsyncClient
from wakeloop.runs import Approval
from wakeloop_triggers.cli.wording import SHORT_ID, exactly, one_line, until
from wakeloop_triggers.tui.pieces import plain
from wakeloop_triggers.tui.run_view import RunView


class ApprovalCard(VerticalGroup):
    """It never takes the focus, so that a key meant for a message cannot approve."""

    approval: Approval | None = None

    def compose(self) -> ComposeResult:
        self.pane = VerticalScroll(can_focus=False)
        with self.pane:
            yield Static(id="arguments")
        with HorizontalGroup():
            yield Button("Approve ^y", "success", action="app.answer(True)", compact=True)
            yield Button("Reject ^r", "error", action="app.answer(False)", compact=True)
            yield Static("What you type below is the reason for a rejection.", classes="aside")

    @property
    def overflows(self) -> bool:
        return self.display and self.pane.max_scroll_y > 0

    def ask(self, approvals: list[Approval]) -> None:
        """The one on show stays there until it is closed, whatever else arrives."""
        if self.approval not in approvals:
            self.approval = next(iter(approvals), None)
            self.display = self.approval is not None
            arguments = exactly(self.approval.arguments) if self.approval else ""
            self.query_one("#arguments", Static).update(plain(arguments))
            self.pane.scroll_home(animate=False)
            self.app.refresh_bindings()
        if asked := self.approval:
            more = f" · {len(approvals) - 1} more" if approvals[1:] else ""
            rest = " · PgDn shows the rest" if self.overflows else ""
            self.border_title = plain(f"{asked.agent} wants to call {one_line(asked.tool)}{rest}")
            self.border_subtitle = plain(
                f"run {asked.run[:SHORT_ID]} · expires in {until(asked.expires_at)}{more}"
            )


async def open_approvals(client: AsyncClient, views: list[RunView]) -> list[Approval]:
    """Those of these runs, and of the runs to which they have handed a task."""
    if not (waiting := [view for view in views if view.waits_for]):
        return []
    found = await client.approvals()
    return [each for view in waiting for each in found if await _is_for(client, each, view)]


async def _is_for(client: AsyncClient, approval: Approval, view: RunView) -> bool:
    """A run does not name its parent, so a child is known by the call that made it."""
    calls = [call for call in view.open_calls if call.tool == approval.agent]
    if not calls or approval.tenant != view.run.tenant:
        return approval.run == view.run.id
    child = await client.run(approval.run).get()
    tasks = (" ".join(str(call.arguments.get("prompt")).split()) for call in calls)
    return child.id == view.run.id or (
        child.origin == f"agent:{view.run.agent}"
        and child.created_at >= view.run.created_at
        and any(task.startswith(child.title.removesuffix("…")) for task in tasks)
    )
