// A message to a destination, and how it fared.
import { can, change } from "../lib/api.js";
import { capitalised, plural } from "../lib/format.js";
import { link } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { Action, StatusMark, Time } from "./controls.js";

export function Delivery({ delivery, linked }) {
  const { id, kind, destination, state, error, run, attempts } = delivery;
  const what = `${capitalised(kind)} to ${destination}`;
  return html`<li class="row">
    <${StatusMark} status=${state} />
    <span class="row-main">
      <strong>${linked && run ? html`<a href=${link(`runs/${run}`)}>${what}</a>` : what}</strong>
      <small>
        ${state === "delivered" && html`Delivered <${Time} at=${delivery.finished_at} />`}
        ${state === "failed" && `Not delivered in ${plural(attempts, "attempt")}. `}
        ${state === "pending" && (attempts ? "Will be tried again. " : "Sending…")}
        ${state !== "delivered" && error}
      </small>
    </span>
    ${
      state === "failed" &&
      can("submit") &&
      html`<${Action}
        kind="small"
        act=${() => change(`deliveries/${id}/retry`)}
        done="Sending it again."
        >Resend<//
      >`
    }
  </li>`;
}
