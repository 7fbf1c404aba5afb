// Standing approvals: the calls that run without asking.

import { ask, may } from "../api.js";
import { h } from "../dom.js";
import { action, notify } from "../parts/acting.js";
import { card, empty, facts, moment } from "../parts/basics.js";
import { concerning, row, state } from "../parts/rows.js";

export async function grantsPage() {
  const grants = await ask("approvals.grants");
  const none = "None. One is made when a call is approved for its session, or for always.";
  const about = facts("Each lets one exact call run without asking.");
  return card("Standing approvals", null, grants.length ? [about, grants.toReversed().map(line)] : empty(none));
}

function line({ id, agent, user, session, text, by, created }) {
  async function revoke() {
    if (!confirm(`Revoke this standing approval? The call will ask again.\n\n${text.slice(0, 500)}`)) return;
    await ask("approvals.revoke", { id });
    notify("Revoked. That call will ask again.");
  }
  return row(id,
    session ? state("one session") : state("always", "wary"),
    [
      h("b", `${agent} may call this`, user && ` for ${user}`, session && ` in the session ${session}`),
      h("pre", text),
      facts(`granted by ${by || "a person"}`, moment(created), h("code", id)),
    ],
    may("approvals.revoke") && concerning(id, action("Revoke", revoke, "danger")));
}
