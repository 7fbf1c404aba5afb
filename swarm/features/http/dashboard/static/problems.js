// What went wrong, in the words of somebody who sits at the dashboard. The daemon's are meant for programs and shells.

export class Problem extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const REWORDINGS = [
  [/^Send the value of http\.token.*/, "Your sign-in has ended. Sign in again: what you typed is kept."],
  [/^The token '(.*)' may not do this: its `can` would need (.*)\.$/, "Your token, $1, lacks a right for this: $2."],
  [/^The token '(.*)' is bound to a user or to agents.*/, "Your token, $1, is for one user or some agents only."],
  [/^Internal error: (\w+)\..*/, "The daemon met a fault of its own ($1). Its log has the details."],
  [/^The body is too large: http\.max_body_bytes is (.*)\.$/, "That is too much at once. The limit is $1 bytes."],
  [/ `swarm [a-z ]+` lists [a-z ]+\./, ""],
  [/^(?:[a-z_.]+: |The task's )([\w.]+): (?:Input|String|Value) should (.*)/, "The $1 should $2"],
];

export const reworded = (message) => REWORDINGS.reduce((text, pair) => text.replace(...pair), message);

/** What a run waits for, as words that a sentence can go on from. */
export const awaited = (detail) => detail.replace(/^its not_before$/, "its start time").replace(/\.$/, "");

/** For whatever was thrown. */
export function wordsFor(problem) {
  if (problem instanceof Problem) return problem.message;
  reportError(problem);
  return "This page met a fault of its own. Reload it; the browser's console has the details.";
}
