// What can be done to a run, and what it waits for.

import { ask, may } from "../api.js";
import { action } from "./acting.js";

export const holdOf = ({ waiting_for }) => waiting_for && `waits for ${waiting_for.detail}`;

export function cancelButton({ id, prompt, finished }) {
  const cancel = () =>
    confirm(`Cancel this run and all below it?\n\n${prompt}`) &&
    ask("cancel", { id, reason: "cancelled from the dashboard" });
  return may("cancel") && !finished && action("Cancel", cancel, "danger");
}

export function resumeButton({ id, parent, status }) {
  const isResumable = !parent && ["exhausted", "failed"].includes(status);
  return may("resume") && isResumable && action("Resume", () => ask("resume", { id }));
}
