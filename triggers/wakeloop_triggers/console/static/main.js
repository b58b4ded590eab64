// Signs in, and then shows the shell.
import { caller, keptToken, signIn } from "./lib/api.js";
import { linkedToken } from "./lib/router.js";
import { html, render, useEffect, useState } from "./lib/ui.js";
import { refusal, SignIn } from "./pages/sign-in.js";
import { toast, Toasts } from "./parts/controls.js";
import { Shell } from "./shell.js";

function Console() {
  const signedIn = caller.use();
  const linked = linkedToken.use();
  const [tried, setTried] = useState(null);
  useEffect(() => {
    if (tried && !linked) return;
    enter([linked, keptToken()]).then((problem) => {
      if (problem && caller.get()) toast(`You are still signed in as before. ${problem}`, "bad");
      setTried({ problem: caller.get() ? null : problem });
      linkedToken.set(null);
    });
  }, [linked]);
  return html`${signedIn ? html`<${Shell} key=${signedIn.token} />` : tried && html`<${SignIn} ...${tried} />`}
    <${Toasts} />`;
}

/** Takes the first token that works, so that an old link signs nobody out. Returns any problem. */
async function enter(tokens) {
  let problem;
  for (const token of tokens.filter(Boolean)) {
    try {
      await signIn(token);
      break;
    } catch (error) {
      problem = refusal(error);
    }
  }
  return problem;
}

render(html`<${Console} />`, document.getElementById("console"));
