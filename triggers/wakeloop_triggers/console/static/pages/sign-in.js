import { signIn } from "../lib/api.js";
import { html, useState } from "../lib/ui.js";

export const refusal = (error) =>
  error.status === 401 ? "That token is not valid here." : error.message;

export function SignIn({ problem }) {
  const [error, setError] = useState(null);
  function submit(event) {
    event.preventDefault();
    signIn(event.target.elements.token.value.trim()).catch((error) => setError(refusal(error)));
  }
  return html`<main class="sign-in">
    <form class="card" onSubmit=${submit}>
      <img src="console/icon.svg" alt="" width="52" height="52" />
      <h1>Sign in to Wakeloop</h1>
      <p class="faint">Open the link that <code>wakeloop up</code> printed, or paste a token.</p>
      <input
        name="token"
        type="password"
        aria-label="Token"
        placeholder="Token"
        autocomplete="current-password"
        required
        autofocus
      />
      ${(error ?? problem) && html`<p class="bad-text" role="alert">${error ?? problem}</p>`}
      <button class="button primary">Sign in</button>
      <small
        >It is <code>WAKELOOP_TOKEN</code>, or else in <code>.wakeloop/token</code>. This browser
        keeps it until you sign out.</small
      >
    </form>
  </main>`;
}
