// A memory file as it is, the means to correct it, and who changed it when.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { action, notify } from "../parts/acting.js";
import { card, choice, empty, facts, field, moment, usualAgent } from "../parts/basics.js";
import { beginEdit, editor, isEditing, sizeOf } from "../parts/editor.js";
import { more } from "../parts/paging.js";
import { concerning, tabs } from "../parts/rows.js";
import { Problem } from "../problems.js";
import { runLink } from "../route.js";

const PAGE = 20;
const MOST_ENTRIES = 500; // a longer file is shown as plain text
const UNFOLDED_LINES = 6;
const FILES = new Map([
  ["memory", "What the agent has noted. It is part of the prompt."],
  ["user", "What the agent has noted about one user."],
  ["soul", "The agent's standing rules on tone and manner."],
  ["heartbeat", "The checklist of the agent's heartbeat."],
]);
const CHANGES = {
  add: "Added",
  replace: "Replaced",
  remove: "Removed",
  edit: "Edited",
  revert: "Undone",
  import: "Imported",
  erase: "Erased",
  found: "Changed outside swarm",
};
const nameOf = (file) => `${file.toUpperCase()}.md`;

export async function memoryPage({ query, agents }) {
  const agent = query.agent ?? usualAgent(agents);
  const file = FILES.has(query.file) ? query.file : "memory";
  const { users, owner, files: ownFiles } = await ask("memory.users", { agent });
  const user = ownFiles.includes(file) ? query.user : undefined;
  const anew = { limit: null, containing: null };
  const usual = file === "soul" ? null : owner; // whose file it is when no user is named
  const others = [...new Set([...users, user])].filter((name) => name && name !== usual);
  const whose = [["", usual ? `${usual} (owner)` : "No user"], ...others.map((name) => [name, name])];
  return [
    h(".toolbar",
      tabs("File", [...FILES.keys()].map((each) => [nameOf(each), { file: each, ...anew }]), nameOf(file)),
      h("label", "Agent", choice("agent", agent, agents.map((name) => [name, name]), anew)),
      ownFiles.includes(file) && h("label", "User", choice("user", user === usual ? "" : (user ?? ""), whose, anew))),
    await fileAndHistory({ agent, file, user }, query),
  ];
}

/** One file that cannot be read leaves the way to the others open. */
async function fileAndHistory(which, query) {
  const limit = Number(query.limit) || PAGE;
  try {
    const [shown, changes] = await Promise.all([
      ask("memory.show", which),
      ask("memory.log", { ...which, containing: query.containing, limit: limit + 1 }),
    ]);
    return h(".halves", { "data-key": shown.path }, fileCard(which, shown), historyCard(changes, limit, query));
  } catch (problem) {
    if (problem.status !== 400 && problem.status !== 413) throw problem;
    return card(nameOf(which.file), null, empty(problem.message));
  }
}

function fileCard(which, shown) {
  const isOpen = isEditing(shown);
  return card(nameOf(which.file), !isOpen && action("Edit", () => beginEdit(shown)),
    facts(FILES.get(which.file)),
    isOpen ? editor(which, shown) : [entries(which, shown), h(".facts", sizeOf(shown.text, shown.limit))],
    facts(h("code", shown.path)));
}

function entries(which, shown) {
  if (!shown.entries.length) return empty("Nothing is noted here.");
  if (shown.entries.length > MOST_ENTRIES) return h("pre.prose", shown.text);
  const counts = new Map();
  function line({ marker, text }) {
    counts.set(text, (counts.get(text) ?? 0) + 1);
    const key = { "data-key": `${counts.get(text)} ${text}` };
    if (!marker && /^#+ /.test(text)) return h("li", key, h("h3", text.replace(/^#+ /, "")));
    async function remove() {
      await ask("memory.remove", { ...which, entry: text });
      notify("Removed. You can undo that in the history.");
    }
    return h("li", key, h("p", text), concerning(text, action("Remove", remove, "quiet")));
  }
  return h("ul.entries", shown.entries.map(line));
}

function historyCard(changes, limit, { containing }) {
  return card("History", field("containing", containing, "Find a change"),
    changes.length ? changes.slice(0, limit).map(change) : empty(containing ? "No change holds that." : "No changes."),
    changes.length > limit && more("More", { limit: limit + 5 * PAGE }));
}

function change({ id, action: kind, at, run, diff }) {
  const author = run ? ["by run ", h("a", { href: runLink(run) }, run)] : kind !== "found" && "by a person";
  const line = (text) => h(text.startsWith("-") ? "del" : "ins", text.replace(/^[+-](- )?/, "")); // sign and bullet
  const lines = diff.split("\n").filter(Boolean).map(line);
  const folded = lines.length > UNFOLDED_LINES + 1 ? lines.splice(UNFOLDED_LINES) : [];
  return h(".change", { "data-key": id },
    h(".byline",
      facts(h("b", CHANGES[kind] ?? kind), moment(at), author, `revision ${id}`),
      kind !== "erase" && concerning(`revision ${id}`, action("Undo", () => undo(id), "quiet"))),
    lines,
    folded.length > 0 && h("details", h("summary", `${folded.length} more lines`), folded));
}

async function undo(id) {
  try {
    const { changed } = await ask("memory.revert", { id });
    notify(changed ? `Revision ${id} is undone. Later changes are kept.` : "That is undone already.");
  } catch (problem) {
    if (problem.status !== 409) throw problem;
    throw new Problem(problem.message.replace("Conflict: this", "Nothing was undone, as this"), 409);
  }
}
