// Keys that work on every page. None of them changes anything.
import { go, link } from "../lib/router.js";
import { html, useLayoutEffect } from "../lib/ui.js";

export const showShortcuts = () => document.getElementById("shortcuts").showModal();

export function Shortcuts({ pages }) {
  useLayoutEffect(() => {
    let previous;
    function pressed(event) {
      const { key, target } = event;
      if (key === "Escape") target.blur();
      if (
        event.ctrlKey ||
        event.metaKey ||
        event.altKey ||
        target.matches("input, textarea, select")
      )
        return;
      const page = previous === "g" && pages.find((each) => each.key === key);
      previous = key;
      if (page) go(link(page.path));
      else if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
      else if (key === "?") showShortcuts();
      else if (key === "/") document.querySelector("main :is([type=search], textarea)")?.focus();
      else return;
      event.preventDefault();
    }
    addEventListener("keydown", pressed);
    return () => removeEventListener("keydown", pressed);
  }, []);
  const keys = [
    ...pages.map(({ key, title }) => [["g", key], title]),
    [["j", "k"], "Next or previous row"],
    [["/"], "Search, or write in a chat"],
    [["Esc"], "Leave a field"],
  ];
  return html`<dialog id="shortcuts" class="card" aria-label="Keyboard shortcuts" closedby="any">
    <header>
      <h2>Keyboard shortcuts</h2>
      <form method="dialog"><button class="button small">Close</button></form>
    </header>
    <ul class="padded">
      ${keys.map(
        ([pressed, effect]) =>
          html`<li>${effect}<span>${pressed.map((key) => html`<kbd>${key}</kbd>`)}</span></li>`,
      )}
    </ul>
  </dialog>`;
}

function step(by) {
  const rows = [...document.querySelectorAll("main :is(a.row, a.row-main, summary)")];
  rows[Math.max(rows.indexOf(document.activeElement) + by, 0)]?.focus();
}
