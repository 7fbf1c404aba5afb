// The skills that wait for review, and those in use.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { card, empty, facts, sentence } from "../parts/basics.js";
import { row, state } from "../parts/rows.js";

const keyOf = ({ user, name }) => JSON.stringify([user, name]);

export async function skillsPage() {
  const { skills, warnings } = await ask("skills.list");
  const [pending, active] = ["pending", "active"].map((status) => skills.filter((each) => each.status === status));
  const inUse = new Set(active.map(keyOf));
  const waiting = (skill) => line(skill, state(inUse.has(keyOf(skill)) ? "update" : "new", "wary"), "Review");
  const used = (skill) => line(skill, state("in use", "good"), "Read");
  const none = "None yet. Agents learn them from their runs, and `swarm skills install` adds others.";
  return [
    card("Waiting for review", null, pending.length ? pending.map(waiting) : empty("No skill waits for you.")),
    card("In use", null, active.length ? active.map(used) : empty(none)),
    warnings.length > 0 && card("Warnings", null, warnings.map((text) => h("p.change", sentence(text)))),
  ];
}

function line(skill, badge, verb) {
  const { name, description, user, manual, status } = skill;
  const query = new URLSearchParams({ status, ...(user && { user }) });
  const limits = facts(user && `for ${user} alone`, manual && "only a person starts it");
  return row(keyOf(skill), badge, [h("b.subject", name), h("p", description), limits],
    h("a.button", { href: `#/skills/${encodeURIComponent(name)}?${query}`, "aria-label": `${verb}: ${name}` }, verb));
}
