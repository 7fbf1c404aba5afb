// Calls and questions that wait for a person.
// One that is settled keeps its place until the reader leaves the page. Otherwise the next would move up under the
// pointer, and a click could approve a call that nobody has read.

import { ask, may } from "../api.js";
import { h } from "../dom.js";
import { here, runLink } from "../route.js";
import { action } from "./acting.js";
import { badge, facts, moment } from "./basics.js";

const seen = new Map();
let seenAt = here().path;

addEventListener("hashchange", () => {
  if (here().path !== seenAt) seen.clear();
  seenAt = here().path;
});

/** The cards of all requests, or of those of a run and the runs below it. */
export async function requestCards(run) {
  const path = here().path;
  const open = await ask("approvals.list", { id: run });
  if (path !== here().path) return [];
  for (const request of open) if (!seen.has(request.id)) seen.set(request.id, request);
  const openIds = new Set(open.map(({ id }) => id));
  return [...seen.values()].map((request) => requestCard(request, openIds.has(request.id)));
}

function requestCard(request, isOpen) {
  const wish = request.kind === "question" ? "has a question" : `asks to run ${request.tool}`;
  return h(isOpen ? "section.card.request.open" : "section.card.request", { "data-key": request.id },
    h(".heading",
      h("h2", `${request.agent} ${wish}`),
      facts(
        h("a", { href: runLink(request.run) }, request.run),
        ["asked ", moment(request.created)],
        ["expires ", moment(request.expires)])),
    h("pre", request.text),
    h(".actions", isOpen ? controls(request) : badge(request.outcome ?? "no longer open")));
}

function controls(request) {
  if (!may("approvals.approve")) return badge("waiting");
  const isQuestion = request.kind === "question";
  const label = isQuestion ? "Your answer" : "Reason (optional)";
  const settle = (verb, name) => async (button) => {
    const words = button.parentElement.querySelector("input").value;
    const fields = { id: request.id, by: "dashboard", [name]: words };
    request.outcome = (await ask(`approvals.${verb}`, fields)).outcome;
  };
  return [
    h("input", { "aria-label": label, placeholder: label }),
    action("Deny", settle("deny", "reason"), "danger"),
    isQuestion
      ? action("Answer", settle("answer", "text"), "primary")
      : action("Approve", settle("approve", "reason"), "primary"),
  ];
}
