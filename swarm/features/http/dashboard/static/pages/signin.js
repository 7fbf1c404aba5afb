import { hasExpired, signIn } from "../api.js";
import { h } from "../dom.js";
import { refresh } from "../route.js";

let complaint = "";

/** Sign in with the code of a link from `swarm dashboard`, and take it out of the address. */
export async function useLink() {
  const code = location.hash.match(/^#code=(.*)/)?.[1];
  if (code === undefined) return;
  history.replaceState(null, "", "#/runs");
  await attempt(code);
}

export function signInPage() {
  async function onsubmit(event) {
    event.preventDefault();
    await attempt(event.target.elements.token.value.trim());
    refresh();
  }
  const secret = { name: "token", type: "password", autocomplete: "current-password", required: true, autofocus: true };
  return h("form.card.signin", { onsubmit, "data-key": "sign in" },
    h("h1", "Sign in"),
    hasExpired && h("p", "Your sign-in has ended. What you typed is kept."),
    h("p", "Run ", h("code", "swarm dashboard"), " for a link, or give a token."),
    h("label", "Token", h("input", secret)),
    h("p.complaint", { role: "alert" }, complaint),
    h("button.primary", "Sign in"));
}

async function attempt(secret) {
  try {
    await signIn(secret);
    complaint = "";
  } catch (problem) {
    complaint = problem.message;
  }
}
