// A memory file as it is, and who changed it when.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { card, choice, empty, facts, field, moment } from "../parts/basics.js";
import { changed, runLink } from "../route.js";

const PAGE = 50;
const FILES = [["memory", "MEMORY.md"], ["user", "USER.md"]];

export async function memoryPage({ query, agents }) {
  const { agent = agents[0], file = "memory", user, containing } = query;
  const limit = Number(query.limit) || PAGE;
  const [current, changes] = await Promise.all([
    ask("memory.show", { agent, file, user }),
    ask("memory.log", { agent, file, user, containing, limit }),
  ]);
  const menus = [
    choice("agent", agent, agents.map((name) => [name, name])),
    choice("file", file, FILES, { user: null }),
    file === "user" && field("user", user, "A chat user"),
  ];
  return h(".halves",
    card("Memory", menus, current.text.trim() ? h("pre.prose", current.text) : empty("Nothing is noted here.")),
    card("History", field("containing", containing, "Find a change"),
      changes.length ? changes.map(change) : empty("No changes."),
      changes.length === limit &&
        h(".actions.pager", h("a.button", { href: changed({ limit: limit + PAGE }) }, "More"))));
}

function change({ id, action, at, run, diff }) {
  const author = run ? h("a", { href: runLink(run) }, run) : action === "found" ? "outside swarm" : "by a person";
  const line = (text) => h(text.startsWith("-") ? "del" : "ins", text.replace(/^[+-](- )?/, "")); // sign and bullet
  return h(".change", { "data-key": id },
    facts(h("b", action), moment(at), author, `revision ${id}`),
    diff.split("\n").filter(Boolean).map(line));
}
