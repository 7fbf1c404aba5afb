// What can be done to a run, and what about it needs a look.

import { ask, may } from "../api.js";
import { h } from "../dom.js";
import { clock, plural } from "../format.js";
import { awaited } from "../problems.js";
import { action } from "./acting.js";
import { sentence } from "./basics.js";

const children = (number) => (number === 1 ? "a child" : `${number} children`);

export function flags({ tree, unknown_outcomes: unknown, waiting_for: why, child_waits_for: below }) {
  const flag = (status, text) => h("span.flag", { "data-status": status }, sentence(text));
  const isTimed = ["sleep", "not_before", "daily", "monthly", "user_cap", "model"].includes(why?.reason) && why.until;
  return h(".flags",
    why && !(below && why.reason === "child") &&
      flag("waiting", `waits for ${awaited(why.detail)}${isTimed ? `, until ${clock(why.until)}` : ""}`),
    below && flag("waiting", `a child waits for ${awaited(below)}`),
    tree.failed > 0 && flag("failed", `${children(tree.failed)} failed`),
    tree.exhausted > 0 && flag("exhausted", `${children(tree.exhausted)} ran out of budget`),
    unknown > 0 && flag("failed", `outcome of ${plural(unknown, "call")} unknown`));
}

export const causeOf = ({ cause, status }) => cause && cause !== status && `cause ${cause}`;

export function cancelButton({ id, prompt, finished }, label = "Cancel") {
  const cancel = () =>
    confirm(`Cancel this run and all below it?\n\n${prompt.slice(0, 200)}`) &&
    ask("cancel", { id, reason: "cancelled from the dashboard" });
  return may("cancel") && !finished && action(label, cancel, "danger");
}

export function resumeButton({ id, parent, status }) {
  const isResumable = !parent && ["exhausted", "failed"].includes(status);
  return may("resume") && isResumable && action("Resume", () => ask("resume", { id }));
}
