// Asking the daemon. The browser keeps a pass that expires, never the token, and sends it only by this script.

import { forgetDrafts, keepDraftsFor } from "./drafts.js";
import { Problem, reworded } from "./problems.js";

const PASS = "swarm.pass";
const PATIENCE_MS = 60_000;
const SLOWEST_BYTES_PER_MS = 50;

let offered = [];
let reader; // the name of the token for which the pages hold answers and attached files in memory

/** Whether a sign-in has ended by itself since the page was loaded. */
export let hasExpired = false;

/** Whether the token may ask for an operation, as of the latest pulse. */
export const may = (operation) => offered.includes(operation);

export async function takePulse() {
  const pulse = await ask("dashboard.pulse");
  reader ??= pulse.token;
  if (reader !== pulse.token) await new Promise(() => location.reload()); // none of that may reach the next reader
  offered = pulse.operations;
  keepDraftsFor(pulse.identity);
  return pulse;
}

export const isPass = (key) => key === PASS;
export const isSignedIn = () => localStorage.getItem(PASS) !== null;

export function signOut() {
  forgetDrafts();
  localStorage.removeItem(PASS);
  hasExpired = false;
  reader = "signed out";
}

/** `secret` is the token, or the code from a link. */
export async function signIn(secret) {
  if (!/^[!-~]+$/.test(secret)) throw new Problem("A token has only ASCII characters, and no space.", 401);
  const response = await request("dashboard/pass", { method: "POST", headers: { "X-Swarm-Code": secret } });
  localStorage.setItem(PASS, await response.json());
}

export const ask = (operation, fields = {}) => post(`dashboard/operations/${operation}`, fields);

export async function post(path, fields) {
  const body = JSON.stringify(fields);
  const signal = AbortSignal.timeout(PATIENCE_MS + body.length / SLOWEST_BYTES_PER_MS);
  return (await request(path, { method: "POST", body, signal })).json().catch(noAnswer);
}

/** The response, if it is a good one. */
export async function request(path, { headers, ...options } = {}) {
  const pass = localStorage.getItem(PASS);
  const response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${pass}`, ...headers } })
    .catch(noAnswer);
  if (response.ok) return response;
  if (response.status === 401 && pass && localStorage.getItem(PASS) === pass && !headers?.["X-Swarm-Code"]) {
    localStorage.removeItem(PASS);
    hasExpired = true;
  }
  const { message } = await response.json().catch(() => ({}));
  if (message) throw new Problem(reworded(message), response.status);
  if (response.status >= 500) noAnswer();
  throw new Problem(`A proxy in front of the daemon refused this (status ${response.status}).`, response.status);
}

function noAnswer() {
  throw new Problem("The daemon does not answer.", 503);
}

export function newId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

const unconfirmed = new Map();

/** An id for a new run, and a function to call once it exists. Until then, the same `content` gets the same id. */
export function idFor(content) {
  const key = JSON.stringify(content);
  if (!unconfirmed.has(key)) unconfirmed.set(key, newId());
  return [unconfirmed.get(key), () => unconfirmed.delete(key)];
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
