// Editing a memory file. An edit is two drafts: the text, and the version from which it began.
// The daemon is sent both, and so can keep what others have changed meanwhile.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { draft, readDraft, writeDraft } from "../drafts.js";
import { figure } from "../format.js";
import { Problem } from "../problems.js";
import { refresh } from "../route.js";
import { action, form, notify } from "./acting.js";

const textDraft = ({ path }) => `memory text ${path}`;
const baseDraft = ({ path }) => `memory base ${path}`;

export const isEditing = (shown) => readDraft(baseDraft(shown)) !== null;

/** `shown` is an answer of `memory.show`. */
export async function beginEdit(shown) {
  writeDraft(baseDraft(shown), JSON.stringify({ content: shown.content, text: shown.text }));
  await refresh();
  document.querySelector(".editor textarea")?.focus();
}

export function sizeOf(text, limit) {
  const size = [...text].length;
  const words = `${figure(size)} of ${figure(limit.chars)} characters (${limit.key})`;
  return h("span.size", { "data-over": size > limit.chars }, words);
}

export function editor(which, shown) {
  const base = JSON.parse(readDraft(baseDraft(shown)));
  const typed = () => readDraft(textDraft(shown)) ?? base.text;
  const end = () => [textDraft, baseDraft].forEach((name) => writeDraft(name(shown), null));
  const discard = () => (typed() === base.text || confirm("Discard what you have typed?")) && end();
  const recount = ({ currentTarget }) => currentTarget.querySelector(".size").replaceWith(sizeOf(typed(), shown.limit));

  async function save({ text }) {
    try {
      notify((await ask("memory.rewrite", { ...which, base: base.content, text })) ? "Saved." : "Nothing changed.");
    } catch (problem) {
      throw problem.status === 409 ? clash(problem) : problem;
    }
    end();
  }

  const area = { name: "text", value: base.text, rows: 16, spellcheck: "false", "aria-label": "The file's text" };
  return h(".editor", { oninput: recount },
    form(save,
      draft("textarea", textDraft(shown), area),
      h("p.note", { role: "status", hidden: base.content === shown.content },
        "The file has changed since you began, as the history shows. Saving keeps those changes too."),
      h(".byline",
        h(".facts", sizeOf(typed(), shown.limit)),
        h(".actions", action("Discard", discard), h("button.primary", "Save")))));
}

function clash({ message }) {
  const line = message.replace(/^Conflict: this line has been changed since: /, "");
  const advice = "Put it back as it was, and save. Then you can edit their version.";
  return new Problem(`Not saved: you and somebody else have both changed the line “${line}”. ${advice}`, 409);
}
