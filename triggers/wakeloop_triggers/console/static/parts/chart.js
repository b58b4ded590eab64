// A figure with a bar chart. Pointing at a bar, or an arrow key, puts that bar's value in its place.
import { sum } from "../lib/format.js";
import { html, useState } from "../lib/ui.js";

const MOVES = { ArrowLeft: -1, ArrowRight: 1 };

/**
 * A bar is `{label, text, parts}`, where `parts` are `[tone, amount]` from the bottom up.
 * The full height stands for at least `scale`, so that a trifle looks like one.
 */
export function Chart({ title, figure, caption, bars, ticks, scale = 0 }) {
  const [chosen, choose] = useState(null);
  const height = (bar) => sum(bar.parts, ([, amount]) => amount);
  const most = Math.max(scale, ...bars.map(height));
  const bar = bars[chosen];
  function move({ key }) {
    if (key in MOVES) choose(((chosen ?? bars.length) + MOVES[key] + bars.length) % bars.length);
  }
  return html`<section class="card chart" aria-label=${title}>
    <h2>${title}</h2>
    <div aria-live=${bar ? "polite" : "off"}>
      <p class="figure">${bar?.text ?? figure}</p>
      <small class="clip">${bar?.label ?? caption}</small>
    </div>
    <div
      class="bars"
      tabindex="0"
      role="group"
      aria-label="${title} over time. Use the arrow keys."
      onKeyDown=${move}
      onBlur=${() => choose(null)}
      onMouseLeave=${() => choose(null)}
    >
      ${bars.map(
        ({ parts }, n) =>
          html`<div class=${n === chosen && "chosen"} onMouseEnter=${() => choose(n)}>
            ${parts.map(
              ([tone, amount]) =>
                amount > 0 &&
                html`<i class=${tone} style=${{ height: `${(100 * amount) / most}%` }} />`,
            )}
          </div>`,
      )}
    </div>
    <small class="ticks" aria-hidden="true"
      >${ticks.map((tick) => html`<span>${tick}</span>`)}</small
    >
  </section>`;
}
