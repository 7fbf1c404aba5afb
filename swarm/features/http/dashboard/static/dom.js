// Building and updating the page. A string always becomes a text node, so no data can turn into markup.

const HANDLERS = ["onclick", "onchange", "oninput", "onkeydown", "onpaste", "onsubmit", "onshow"];
const KEPT = ["open", "aria-disabled"]; // what the reader has unfolded, and what is at work, stays so

/** An element: `h("a.button.primary", {href}, "Open")`. Attributes are optional; empty children are dropped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  if (element.onshow) element.dataset.onshow = "";
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/**
 * Make an element show `content`. Nodes that stay keep their focus, selection, scroll position and typed text.
 * What is inside one marked `data-own` is left alone. A handler `onshow(element)` is called each time.
 */
export function show(element, ...content) {
  updateChildren(element, h("div", ...content));
  for (const each of element.querySelectorAll("[data-onshow]")) each.onshow(each);
}

const keyOf = (node) => node.dataset?.key;
const isOwn = (node) => node.dataset?.own !== undefined;
const isSame = (a, b) => a.nodeName === b.nodeName && keyOf(a) === keyOf(b) && isOwn(a) === isOwn(b);

function updateChildren(parent, model) {
  const wanted = [...model.childNodes];
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.childNodes]) if (keyOf(old) && !keys.has(keyOf(old))) old.remove();
  const keyed = new Map([...parent.children].filter(keyOf).map((old) => [keyOf(old), old]));
  let next = parent.firstChild;
  for (const fresh of wanted) {
    const old = keyed.get(keyOf(fresh)) ?? next;
    const node = old && isSame(old, fresh) ? update(old, fresh) : fresh;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  while (next?.nextSibling) next.nextSibling.remove();
  next?.remove();
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (KEPT.includes(name) || value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = fresh.style.cssText; // the page's policy forbids the attribute
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
    if (name === "value" && old.nodeName === "INPUT" && old.value !== (value ?? "")) old.value = value ?? "";
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  const choice = fresh.value;
  if (!isOwn(fresh)) updateChildren(old, fresh);
  if (old.nodeName === "SELECT" && !old.onshow && old.value !== choice) old.value = choice;
  return old;
}
