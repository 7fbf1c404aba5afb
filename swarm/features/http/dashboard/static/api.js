// Asking the daemon. The browser keeps a pass that expires, never the token, and sends it only by this script.

import { keepDraftsFor } from "./drafts.js";
import { Problem, reworded } from "./problems.js";

const PASS = "swarm.pass";

let offered = [];

/** Whether the token may ask for an operation, as of the latest pulse. */
export const may = (operation) => offered.includes(operation);

export async function takePulse() {
  const pulse = await ask("dashboard.pulse");
  offered = pulse.operations;
  keepDraftsFor(pulse.identity);
  return pulse;
}

export const isPass = (key) => key === PASS;
export const isSignedIn = () => localStorage.getItem(PASS) !== null;

export function signOut() {
  localStorage.removeItem(PASS);
}

/** `secret` is the token, or the code from a link. */
export async function signIn(secret) {
  if (!/^[!-~]+$/.test(secret)) throw new Problem("A token has only ASCII characters, and no space.", 401);
  localStorage.setItem(PASS, await post("pass", { "X-Swarm-Code": secret }));
}

export async function ask(operation, fields = {}) {
  const pass = localStorage.getItem(PASS);
  try {
    return await post(`operations/${operation}`, { Authorization: `Bearer ${pass}` }, JSON.stringify(fields));
  } catch (problem) {
    if (problem.status === 401 && localStorage.getItem(PASS) === pass) signOut();
    throw problem;
  }
}

async function post(path, headers, body) {
  let response, answer;
  try {
    response = await fetch(`dashboard/${path}`, { method: "POST", headers, body, signal: AbortSignal.timeout(60_000) });
    answer = await response.json();
  } catch {
    throw new Problem("The daemon does not answer.", 503);
  }
  if (!response.ok) throw new Problem(reworded(answer.message), response.status);
  return answer;
}

/** Keeps the latest answer of `load(key)` for as long as the key stays the same. A key of null is never kept. */
export function remembering() {
  let kept = { key: null };
  return async (key, load) => {
    if (key !== null && key === kept.key) return kept.value;
    const value = await load();
    kept = { key, value };
    return value;
  };
}
