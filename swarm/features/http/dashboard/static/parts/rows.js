// Lists whose rows hold more than a table's: a state, a name with facts below it, and buttons.

import { h } from "../dom.js";
import { changed } from "../route.js";

/** A badge. `tone` is `good`, `wary` or `bad`; with none it is grey. */
export const state = (text, tone) => h("span.badge", { "data-tone": tone }, text);

export function row(key, badge, about, controls) {
  return h(".row", { "data-key": key }, badge, h(".about", about), controls && h(".actions", controls));
}

/** Tells a screen reader which of many equal buttons this is. */
export function concerning(subject, button) {
  button.ariaLabel = `${button.textContent}: ${subject}`;
  return button;
}

/** Links of which one is the present view. `options` are pairs of a text and what it changes in the address. */
export function tabs(label, options, current) {
  const link = ([text, changes]) =>
    h("a", { href: changed(changes), "aria-current": text === current && "true" }, text);
  return h(".tabs", { role: "group", "aria-label": label }, options.map(link));
}
