// Small pieces that most pages use.

import { h } from "../dom.js";
import { date, relative } from "../format.js";
import { changed, go, refresh } from "../route.js";

const NOTICE_MS = 8000;
let noticeTimer;

export const empty = (text) => h("p.empty", text);
export const badge = (status) => h("span.badge", { "data-status": status }, status);
export const moment = (time) => h("time", { title: date(time) }, relative(time));
export const facts = (...parts) => h(".facts", parts.filter(Boolean).map((part) => h("span", part)));

export function card(title, controls, ...content) {
  return h("section.card", { "data-key": title }, h(".heading", h("h2", title), h(".actions", controls)), content);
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
export function field(name, value, placeholder) {
  const onchange = (event) => go(changed({ [name]: event.target.value.trim() }));
  return h("input", { type: "search", "data-key": name, "aria-label": name, value, placeholder, onchange });
}

/** A button that does `work` once at a time, says so if that fails, and then redraws the page. */
export function action(label, work, kind) {
  async function onclick({ currentTarget: button }) {
    if (button.isBusy) return;
    button.isBusy = true;
    try {
      await work(button);
    } catch (problem) {
      notify(problem.message);
    }
    button.isBusy = false;
    refresh();
  }
  return h("button", { type: "button", class: kind, "data-key": label, onclick }, label);
}

function notify(text) {
  const notice = Object.assign(document.querySelector("#notice"), { textContent: text, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.hidden = true), NOTICE_MS);
}
