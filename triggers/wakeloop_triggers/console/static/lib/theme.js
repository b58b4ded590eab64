// Light or dark. It follows the system until somebody chooses otherwise.
const THEME = "wakeloop.theme";
const root = document.documentElement;

root.dataset.theme = localStorage.getItem(THEME) ?? "";

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem(THEME, root.dataset.theme);
}
