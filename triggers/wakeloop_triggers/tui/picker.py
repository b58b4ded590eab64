"""A list to choose from, narrowed by typing."""

from typing import Generic, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalGroup
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from wakeloop_triggers.cli.wording import one_line
from wakeloop_triggers.tui.pieces import plain

T = TypeVar("T")


class Picker(ModalScreen[T | None], Generic[T]):
    BINDINGS = [
        Binding("escape", "dismiss", "Close"),
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
    ]

    def __init__(self, heading: str, choices: list[tuple[T, str, str]]) -> None:
        """Each choice is a value, its name, and a line about it."""
        super().__init__()
        self._heading, self._choices, self._shown = heading, choices, choices

    def compose(self) -> ComposeResult:
        with VerticalGroup() as box:
            box.border_title, box.border_subtitle = self._heading, "enter chooses · esc closes"
            yield Input(placeholder="Type to narrow", compact=True)
            yield OptionList(compact=True)

    def on_mount(self) -> None:
        self._narrow("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._narrow(event.value.casefold())

    def on_input_submitted(self) -> None:
        self.query_one(OptionList).action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._shown[event.option_index][0])

    def action_move(self, step: int) -> None:
        options = self.query_one(OptionList)
        options.action_cursor_down() if step > 0 else options.action_cursor_up()

    def _narrow(self, words: str) -> None:
        self._shown = [each for each in self._choices if words in " ".join(each[1:]).casefold()]
        options = self.query_one(OptionList)
        options.set_options(
            Option(plain(one_line(name), "bold") + plain(f"\n{one_line(about)}", "dim"))
            for _, name, about in self._shown
        )
        options.highlighted = 0 if self._shown else None
