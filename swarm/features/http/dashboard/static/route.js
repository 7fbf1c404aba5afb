// Where the reader is. All of it is in the address, as `#/runs/<id>?span=…`, so any view can be linked to.

export function here() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, id] = path.split("/");
  return { path, section: section || "runs", id, query: Object.fromEntries(new URLSearchParams(query)) };
}

export const runLink = (id) => `#/runs/${encodeURIComponent(id)}`;
export const conversationLink = (id) => `#/conversations/${encodeURIComponent(id)}`;

/** The address of this page with other parameters. An empty value removes one. */
export function changed(changes) {
  const { path, query } = here();
  const parameters = new URLSearchParams(Object.entries({ ...query, ...changes }).filter(([, value]) => value));
  return `#/${path}${parameters.size ? `?${parameters}` : ""}`;
}

export function go(address) {
  location.hash = address;
}

let draw;

export function drawWith(drawing) {
  draw = drawing;
}

/** Draw the page again now. It resolves once that is done. */
export const refresh = () => draw();
