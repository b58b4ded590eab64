// The tool calls that wait for a person.
import { plural } from "../lib/format.js";
import { html } from "../lib/ui.js";
import { Approval, approvals } from "../parts/approval.js";
import { Empty, Heading, Loaded } from "../parts/controls.js";

const MOST_SHOWN = 20;

const card = (each, place) => html`<${Approval} key=${each.id} approval=${each} place=${place} />`;

export const ApprovalsPage = () =>
  html`<div class="narrow stack">
    <${Heading}
      title="Approvals"
      lead="A call runs with exactly these arguments, and only if you approve it."
    />
    <${Loaded} from=${approvals.use()}>
      ${({ items }) =>
        html`${items.slice(0, MOST_SHOWN).map(card)}
        ${
          items.length > MOST_SHOWN &&
          html`<p class="pager faint">
            ${plural(items.length - MOST_SHOWN, "more waits", "more wait")} behind these.
          </p>`
        }
        ${
          !items.length &&
          html`<${Empty} icon="approvals" title="Nothing waits for you">
            When an agent calls a tool in its <code>ask</code> list, the call appears here.
          <//>`
        }`}
    <//>
  </div>`;
