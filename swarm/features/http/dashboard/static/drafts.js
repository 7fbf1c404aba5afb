// What was typed and not sent. The browser keeps it for each token, through a reload and an ended sign-in.

import { h } from "./dom.js";

const unstored = new Map(); // what the browser had no room for lasts until a reload
let prefix;

export function keepDraftsFor(identity) {
  prefix = `swarm.draft ${JSON.stringify(identity)} `;
}

export const readDraft = (name) => unstored.get(prefix + name) ?? localStorage.getItem(prefix + name);

/** A text of null removes the draft. */
export function writeDraft(name, text) {
  unstored.delete(prefix + name);
  localStorage.removeItem(prefix + name);
  try {
    if (text !== null) localStorage.setItem(prefix + name, text);
  } catch {
    unstored.set(prefix + name, text);
  }
}

/** An `input`, `textarea` or `select` that shows the draft of this name, or else its attribute `value`. */
export function draft(selector, name, { value = "", ...attributes } = {}, ...options) {
  const oninput = ({ currentTarget: field }) => writeDraft(name, field.value === value ? null : field.value);
  const onshow = (field) => {
    const text = readDraft(name) ?? value;
    if (field.value !== text) field.value = text;
  };
  return h(selector, { ...attributes, "data-key": name, "data-draft": name, oninput, onshow }, options);
}

/** Gives a function that drops the drafts within an element, but for those that have been typed in since. */
export function dropDrafts(element) {
  const fields = [...element.querySelectorAll("[data-draft]")].map((field) => [field, readDraft(field.dataset.draft)]);
  return () => {
    for (const [field, text] of fields) {
      if (readDraft(field.dataset.draft) === text) writeDraft(field.dataset.draft, null);
      field.onshow(field);
    }
  };
}

/** For a person who signs out, and may be leaving the browser to another. */
export function forgetDrafts() {
  unstored.clear();
  for (const key of Object.keys(localStorage)) if (key.startsWith(prefix)) localStorage.removeItem(key);
}
