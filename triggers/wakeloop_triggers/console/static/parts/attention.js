// Whatever needs a person, the most urgent first.
import { dayAndTime, duration, plural, waitingFor } from "../lib/format.js";
import { useApi } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { html, useState } from "../lib/ui.js";
import { Approval, approvals } from "./approval.js";
import { Card, Mark } from "./controls.js";
import { Delivery } from "./delivery.js";
import { RunRow } from "./run-list.js";

const SEEN = "wakeloop.failures-seen";
const FEW = 3;
const SHORT_ARGUMENTS = 600;

/** `known` is false until the answers are in. Failures count from `since`. */
export function useAttention(status, since) {
  const [seen, setSeen] = useState(() => Number(localStorage.getItem(SEEN)));
  const [allDeliveries, setAllDeliveries] = useState(false);
  const asked = approvals.use().data?.items;
  const failed = useApi("runs", { status: "failed", limit: 50 }, { every: 10 }).data?.items;
  const undelivered = useApi(
    "deliveries",
    { limit: allDeliveries ? 100 : FEW },
    { every: 10 },
  ).data;
  const ended = (run) => Date.parse(run.finished_at);
  const failures = (failed ?? []).filter((run) => ended(run) > Math.max(seen, since));
  const unserved = status?.queues.filter(({ workers }) => !workers) ?? [];
  const holds = status?.holds.filter(({ name }) => !name.startsWith("courier:")) ?? [];
  return {
    known: Boolean(asked && failed),
    asked: asked ?? [],
    undelivered: undelivered ?? { items: [], total: 0 },
    failures,
    unserved,
    holds,
    showAllDeliveries: allDeliveries ? null : () => setAllDeliveries(true),
    markSeen() {
      const latest = Math.max(...failures.map(ended));
      localStorage.setItem(SEEN, latest);
      setSeen(latest);
    },
  };
}

/** In a sentence or two. */
export function inBrief({ asked, undelivered, failures, unserved, holds }) {
  const news = [
    unserved.length && `${plural(unserved.length, "queue has", "queues have")} no worker.`,
    holds.length && "Some runs are on hold.",
    asked.length && `${plural(asked.length, "approval waits", "approvals wait")} for you.`,
    undelivered.total &&
      `${plural(undelivered.total, "message was", "messages were")} not delivered.`,
  ].filter(Boolean);
  return news.join(" ") || (failures.length ? "Nothing else needs you." : "Nothing needs you.");
}

export function Attention(attention) {
  const { asked, undelivered, failures, unserved, holds, markSeen, showAllDeliveries } = attention;
  const trouble = (icon, title, text, href) =>
    html`<li>
      <a class="row" href=${href}>
        <${Mark} icon=${icon} tone="warn" />
        <span class="row-main"><strong>${title}</strong><span class="faint">${text}</span></span>
      </a>
    </li>`;
  const troubles = [
    ...unserved.map(({ name, depth, oldest_seconds }) =>
      trouble(
        "worker",
        `No worker serves the queue “${name}”`,
        html`${depth > 0 && `${plural(depth, "run is", "runs are")} queued, the oldest for ${duration(oldest_seconds, 1)}. `}
          Start one with <code>wakeloop worker</code>.`,
        link("runs", { status: "queued" }),
      ),
    ),
    ...holds.map(({ reason, runs, next_try_at }) =>
      trouble(
        "pause",
        waitingFor(reason),
        `${plural(runs, "run is", "runs are")} on hold.${next_try_at ? ` Next try: ${dayAndTime(next_try_at)}.` : ""}`,
        link("runs", { status: "waiting" }),
      ),
    ),
  ];
  const moreFailures = html`<span class="actions">
    ${failures.length > FEW && html`<a href=${link("runs", { status: "failed" })}>Show all</a>`}
    <button class="link" onClick=${markSeen}>Mark as seen</button>
  </span>`;
  const moreDeliveries =
    undelivered.total > FEW &&
    showAllDeliveries &&
    html`<button class="link" onClick=${showAllDeliveries}>Show more</button>`;
  return html`<div class="attention">
    ${
      troubles.length > 0 &&
      html`<${Card} title="Held up"
        ><ul class="rows">
          ${troubles}
        </ul><//
      >`
    }
    ${asked.length > 0 && html`<${Asked} asked=${asked} />`}
    ${
      (failures.length > 0 || undelivered.total > 0) &&
      html`<div class="stack">
        ${
          failures.length > 0 &&
          html`<${Card} title="Failed" more=${moreFailures}>
            <ul class="rows">
              ${failures.slice(0, FEW).map((run) => html`<${RunRow} key=${run.id} run=${run} />`)}
            </ul>
          <//>`
        }
        ${
          undelivered.total > 0 &&
          html`<${Card} title="Not delivered" more=${moreDeliveries}>
            <ul class="rows">
              ${undelivered.items.map(
                (each) => html`<${Delivery} key=${each.id} delivery=${each} linked />`,
              )}
            </ul>
          <//>`
        }
      </div>`
    }
  </div>`;
}

/** Arguments are never cut, so a call with long ones is left to the page of approvals. */
function Asked({ asked }) {
  const shown = asked.find((each) => JSON.stringify(each.arguments).length < SHORT_ARGUMENTS);
  const others = shown ? asked.length - 1 : asked.length;
  return html`<div class="stack">
    ${shown && html`<${Approval} key=${shown.id} approval=${shown} />`}
    ${
      others > 0 &&
      html`<a class="button" href=${link("approvals")}
        >Review ${plural(others, shown ? "more approval" : "approval")}</a
      >`
    }
  </div>`;
}
