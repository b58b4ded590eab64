// Draws what a tool yields: with the user's renderer for its kind, or ours, or else as JSON.
import { count } from "../lib/format.js";
import { html, memo, shared, useErrorBoundary, useLayoutEffect, useRef } from "../lib/ui.js";
import { Meter, toast } from "./controls.js";
import { Markdown } from "./markdown.js";
import { Json } from "./values.js";

const renderers = shared({
  str: (text) => html`<pre class="plain">${text}</pre>`,
  Markdown: ({ text }) => html`<${Markdown} text=${text} />`,
  Progress: ({ message, done, total }) =>
    html`<div class="progress">
      <span>${message}</span>
      ${total > 0 && html`<${Meter} parts=${[["busy", done]]} total=${total} label="Progress" />`}
      ${done != null && html`<small>${count(done)}${total > 0 && ` of ${count(total)}`}</small>`}
    </div>`,
});

import("../renderers.js")
  .then(({ default: own }) => {
    if (!own) throw new Error("the module has no default export.");
    renderers.set({ ...renderers.get(), ...own });
  })
  .catch((error) => toast(`Your renderers did not load: ${error.message}`, "bad"));

export const ToolEvent = memo(({ event }) => {
  const known = renderers.use();
  const [error] = useErrorBoundary();
  if (!error && Object.hasOwn(known, event.kind)) {
    return html`<div class="tool-event">
      <${Rendered} renderer=${known[event.kind]} event=${event} />
    </div>`;
  }
  return html`<div class="tool-event">
    <h3 class="label">${event.kind}${error && ` · its renderer failed: ${error.message}`}</h3>
    <${Json} value=${event.data} />
  </div>`;
});

function Rendered({ renderer, event }) {
  const drawn = renderer(event.data, { html, Markdown, event });
  return drawn instanceof Node ? html`<${Adopted} node=${drawn} />` : drawn;
}

function Adopted({ node }) {
  const holder = useRef(null);
  useLayoutEffect(() => holder.current.replaceChildren(node), [node]);
  return html`<div ref=${holder} />`;
}
