// Small pieces that most pages use.

import { h } from "../dom.js";
import { clock } from "../format.js";
import { changed, go } from "../route.js";

/** Text in which what stands between backticks is code. */
export const sentence = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
export const empty = (text) => h("p.empty", sentence(text));
export const badge = (status) => h("span.badge", { "data-status": status }, status);
export const moment = (time) => h("time", { datetime: new Date(time * 1000).toISOString() }, clock(time));
export const facts = (...parts) => h(".facts", parts.filter(Boolean).map((part) => h("span", part)));
export const usualAgent = (agents) => (agents.includes("main") ? "main" : agents[0]);

export function card(title, controls, ...content) {
  const heading = h(".heading", h("h2", title), h(".actions", controls));
  return h("section.card", { "data-key": title, tabindex: -1 }, heading, content);
}

/** Figures, each under its label. */
export function tiles(figures) {
  return h("dl.tiles", Object.entries(figures).map(([label, value]) => h(".card", h("dt", label), h("dd", value))));
}

/** A column is `{title, cell(row), kind}`. The kind `wide` takes the spare room; `minor` is left out on a phone. */
export function table(columns, rows, keyOf) {
  const line = (row) =>
    h("tr", { "data-key": keyOf(row) }, columns.map(({ cell, kind }) => h("td", { class: kind }, cell(row))));
  return h(".scroll", h("table",
    h("thead", h("tr", columns.map(({ title, kind }) => h("th", { class: kind }, title)))),
    h("tbody", rows.map(line))));
}

/** A menu for one parameter of the address. `options` are pairs of value and text. */
export function choice(name, current, options, alsoChange = {}) {
  const onchange = (event) => go(changed({ [name]: event.target.value, ...alsoChange }));
  return h("select", { "aria-label": name, onchange },
    options.map(([value, text]) => h("option", { value, selected: value === current }, text)));
}

/** A text field for one parameter of the address. */
export function field(name, value, placeholder, alsoChange = {}, attributes = {}) {
  const onchange = (event) => go(changed({ [name]: event.target.value.trim(), ...alsoChange }));
  const oninput = (event) => event.target.type === "search" && !event.target.value && onchange(event);
  const usual = { type: "search", "data-key": name, "aria-label": name, value, placeholder, onchange, oninput };
  return h("input", { ...usual, ...attributes });
}
