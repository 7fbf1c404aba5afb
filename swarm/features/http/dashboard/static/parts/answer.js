// What a run has answered, or is writing.

import { h } from "../dom.js";
import { sentence } from "./basics.js";
import { sentFiles } from "./files.js";
import { markdown } from "./markdown.js";
import { streamOf } from "./streaming.js";

/** Null if it has none. A run `isFollowed` also while it waits, or the start of its reply would be missed. */
export async function answerOf(run, isFollowed) {
  const parts = [
    isFollowed && streamOf(run),
    run.output && (await (isJson(run.output) ? h("pre", run.output) : markdown(run.output))),
    run.files.length > 0 && sentFiles(run.files),
  ];
  return parts.some(Boolean) ? h(".answer", parts) : null;
}

export const reasonOf = ({ status, reason }) =>
  reason && reason !== status && h(status === "cancelled" ? "p.reason" : "p.reason.complaint", sentence(reason));

function isJson(text) {
  try {
    return JSON.parse(text) instanceof Object;
  } catch {
    return false;
  }
}
