// What can be done to a run, and what it waits for.

import { ask } from "../api.js";
import { action } from "./basics.js";

const HOLDS = new Map([
  ["approval", "waits for approval"],
  ["answer", "waits for an answer"],
  ["child", "waits for its children"],
  ["session", "waits for an earlier run of its session"],
  ["siblings", "waits for its siblings"],
  ["model", "waits for the model to come back"],
  ["daily", "waits for tomorrow's budget"],
]);

export const holdOf = ({ hold }) => hold && (HOLDS.get(hold) ?? `waits: ${hold}`);

export function cancelButton({ id, prompt, finished }) {
  const cancel = () =>
    confirm(`Cancel this run and all below it?\n\n${prompt}`) &&
    ask("cancel", { id, reason: "cancelled from the dashboard" });
  return !finished && action("Cancel", cancel, "danger");
}

export function resumeButton({ id, parent, status }) {
  return !parent && ["exhausted", "failed"].includes(status) && action("Resume", () => ask("resume", { id }));
}
