// Starting a new run from what an iteration saw.

import { idFor, may, post } from "../api.js";
import { h } from "../dom.js";
import { draft } from "../drafts.js";
import { go, runLink } from "../route.js";
import { form } from "./acting.js";

export const forkLink = (fork) =>
  fork && h("a", { href: runLink(fork.run) }, `forked from iteration ${fork.iteration} of ${fork.run}`);

export function forkForm(run, iteration) {
  async function fork({ message }) {
    const [id, done] = idFor([run, iteration, message]);
    const made = await post(`v1/runs/${run}/fork`, { id, iteration, message: message.trim() || null });
    done();
    go(runLink(made.id));
  }
  return may("web.submit") && h("details.fork", { "data-key": "fork" },
    h("summary", "Fork from here"),
    form(fork,
      h("p.reason", `A new run starts from what iteration ${iteration} saw. Files and memory are not rewound.`),
      h("label", "A message for it (optional)", draft("textarea", `fork ${run} ${iteration}`, { name: "message" })),
      h(".actions", h("button.primary", "Fork"))));
}
