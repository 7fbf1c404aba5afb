// Markdown as elements. The daemon parses it, and only the tags and links that are listed here are ever made.

import { ask } from "../api.js";
import { h } from "../dom.js";

const TAGS = new Set("p h3 h4 h5 h6 blockquote ul ol li hr pre table tr th td strong em s code".split(" "));
const NUMBER = /^[^\p{L}\d]{0,2}\d[\d.,\s]*[%kMG]?$/u;
const MOST_KEPT = 300;
const trees = new Map();

export async function markdown(text) {
  const tree = trees.get(text) ?? (await ask("dashboard.markdown", { text }));
  trees.delete(text);
  trees.set(text, tree);
  if (trees.size > MOST_KEPT) trees.delete(trees.keys().next().value);
  return h(".markdown", tree.map(element));
}

function element(node) {
  if (typeof node === "string") return node;
  const children = node.children.map(element);
  if (node.tag === "a") return link(node.href, children);
  if (node.tag === "table") return table(children);
  const attributes = { start: node.start, "data-sign": node.sign, tabindex: node.tag === "pre" ? 0 : null };
  return h(TAGS.has(node.tag) ? node.tag : "span", attributes, children);
}

/** Words that a model chose could hide where a link leads, so that is written beside them. */
function link(href, children) {
  const url = URL.canParse(href) && new URL(href);
  if (!["https:", "http:", "mailto:"].includes(url.protocol)) return children;
  const anchor = h("a", { href: url.href, target: "_blank", rel: "noopener noreferrer" }, children);
  const place = url.host || url.pathname;
  const isPlain = anchor.textContent === place || `${anchor.textContent}/`.startsWith(`${url.origin}/`);
  return [anchor, !isPlain && h("small", ` (${place})`)];
}

function table([head, ...rows]) {
  for (const index of [...head.cells].keys()) {
    const cells = rows.flatMap((row) => row.cells[index] ?? []);
    if (!cells.every((cell) => NUMBER.test(cell.textContent))) continue;
    for (const cell of [head.cells[index], ...cells]) cell.className = "number";
  }
  return h(".scroll", { tabindex: 0 }, h("table", h("thead", head), h("tbody", rows)));
}
