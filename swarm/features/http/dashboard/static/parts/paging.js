// The links below a long list.

import { h } from "../dom.js";
import { changed } from "../route.js";

const LONGEST_LIST = 1000; // that the daemon gives

const link = (label, changes, onclick) => h("a.button", { href: changed(changes), "data-key": label, onclick }, label);

/** Links to other pages of a list: by its label, what each changes in the address. They scroll up to `frame`. */
export function pager(links, frame = ".card") {
  const onclick = ({ currentTarget }) => currentTarget.closest(frame).scrollIntoView();
  const shown = Object.entries(links).filter(([, changes]) => changes);
  return h(".actions.pager", shown.map(([label, changes]) => link(label, changes, onclick)));
}

/** A link that makes the list longer, by these changes in the address. */
export const more = (label, changes) => !(changes.limit > LONGEST_LIST) && h(".actions.pager", link(label, changes));
