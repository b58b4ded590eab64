// A tool call that waits for a person.
import { can, change } from "../lib/api.js";
import { useApi } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { html, shared, useLayoutEffect, useState } from "../lib/ui.js";
import { Action, Mark, Time } from "./controls.js";
import { Arguments } from "./values.js";

/** `{data, error}` of the open approvals. The shell keeps it up to date for every page. */
export const approvals = shared({});

const SETTLE_MS = 600;

/** False just after a call has moved to `place`, lest it take a click that was meant for another. */
function useSettled(place) {
  const [settled, setSettled] = useState(false);
  useLayoutEffect(() => {
    setSettled(false);
    const timer = setTimeout(() => setSettled(true), SETTLE_MS);
    return () => clearTimeout(timer);
  }, [place]);
  return settled;
}

export function Answer({ id, tool, place }) {
  const settled = useSettled(place);
  const [reason, setReason] = useState("");
  const [answered, setAnswered] = useState(null);
  if (answered)
    return html`<p class="faint">${answered}. The run goes on when a worker takes it.</p>`;
  if (!can("approve"))
    return html`<p class="faint">Answering needs a token with the scope “approve”.</p>`;
  const answer = (approve, word) => ({
    disabled: !settled,
    done: `${word} ${tool}.`,
    async act() {
      await change(`approvals/${id}`, { body: { approve, reason: reason.trim() || null } });
      setAnswered(word);
    },
  });
  return html`<div class="answer">
    <input
      aria-label="Reason"
      placeholder="Reason (optional)"
      value=${reason}
      onInput=${(e) => setReason(e.target.value)}
    />
    <${Action} icon="cross" ...${answer(false, "Rejected")}>Reject<//>
    <${Action} icon="check" kind="primary" ...${answer(true, "Approved")}>Approve<//>
  </div>`;
}

export function Approval({ approval, place }) {
  const { data: run } = useApi(can("read") && `runs/${approval.run}`, {}, { every: 0 });
  return html`<article class="approval" aria-label="Approval of ${approval.tool}">
    <header>
      <${Mark} icon="approvals" tone="warn" />
      <div>
        <h3>${approval.agent} wants to call <code>${approval.tool}</code></h3>
        <p class="faint clip">
          ${approval.tenant && `${approval.tenant} · `}
          ${
            can("read") &&
            html`<a href=${link(`runs/${approval.run}`)}>${run?.title || "Its run"}</a>`
          }
        </p>
      </div>
      <small>Expires <${Time} at=${approval.expires_at} /></small>
    </header>
    <${Arguments} values=${approval.arguments} />
    <${Answer} id=${approval.id} tool=${approval.tool} place=${place} />
  </article>`;
}
