// Calls and questions that wait for a person, and how earlier ones were settled.
// One that is settled keeps its place until the reader leaves the page. Otherwise the next would move up under the
// pointer, and a click could approve a call that nobody has read.

import { ask, may } from "../api.js";
import { h } from "../dom.js";
import { draft, readDraft, writeDraft } from "../drafts.js";
import { Problem } from "../problems.js";
import { here, runLink } from "../route.js";
import { action, form, sendOnEnter } from "./acting.js";
import { badge, facts, moment } from "./basics.js";

const SPANS = [["once", "this once"], ["session", "for this session"], ["always", "from now on"]];
const ENDINGS = { expired: "Nobody answered in time.", withdrawn: "Its run stopped first." };
const seenByRun = new Map(); // a page that the reader has left may still be loading, for another run or for all
let seenAt = here().path;

addEventListener("hashchange", () => {
  if (here().path !== seenAt) seenByRun.clear();
  seenAt = here().path;
});

/**
 * Of all runs, or of the run `id` and those below it: the `cards` of requests that have been open on this page, and
 * the `settled` ones, with or `withoutCard`. A token that may not read runs is told neither of their tasks nor of
 * the past.
 */
export async function requestsOf(filters = {}) {
  const { open, settled } = may("dashboard.requests")
    ? await ask("dashboard.requests", filters)
    : { open: await ask("approvals.list", { id: filters.id }), settled: [] };
  const seen = seenByRun.get(filters.id) ?? new Map();
  seenByRun.set(filters.id, seen);
  for (const request of open) if (!seen.has(request.id)) seen.set(request.id, request);
  for (const request of settled) if (seen.has(request.id)) seen.set(request.id, request);
  const openIds = new Set(open.map(({ id }) => id));
  const cards = [...seen.values()].map((request) => requestCard(request, openIds.has(request.id)));
  return { cards, settled, withoutCard: settled.filter(({ id }) => !seen.has(id)) };
}

export function settledRow(request) {
  return h("article.settled", { "data-key": request.id }, about(request, "h3", "asked"), outcomeOf(request));
}

function requestCard(request, isOpen) {
  return h(isOpen ? "section.card.request.open" : "section.card.request", { "data-key": request.id, tabindex: -1 },
    about(request, "h2", "asks"),
    h(".decision", isOpen ? controls(request) : outcomeOf(request)));
}

function about({ agent, kind, tool, run, root, task, user, created, expires, untrusted, text }, heading, verb) {
  const isPast = verb === "asked";
  return [
    h(".heading",
      h(heading, `${agent} ${verb} ${kind === "question" ? "a question" : `to run ${tool}`}`),
      facts(moment(created), !isPast && ["expires ", moment(expires)])),
    facts(
      task === undefined ? `Task ${root}` : ["Task: ", h("a", { href: runLink(root) }, task || root)],
      run !== root && task !== undefined && h("a", { href: runLink(run) }, "asked by a child"),
      user && `for ${user}`),
    untrusted.length > 0 && h("p.reason", `It has read what a stranger may have written: ${untrusted.join(", ")}.`),
    kind === "question" ? h("p.prose", text.replace(/^> /gm, "")) : h("pre", text),
  ];
}

function outcomeOf({ outcome, by, words, grant, span, stands }) {
  const who = by?.startsWith("grant ") ? `by the standing approval ${by.slice("grant ".length)}` : by && `by ${by}`;
  return h("p.outcome",
    badge(outcome ?? "no longer open"), " ", ENDINGS[outcome] ?? who,
    grant && [`, ${Object.fromEntries(SPANS)[span]} (`,
      stands ? h("a", { href: "#/grants" }, grant) : `${grant}, which has ended`, ")"],
    words && [": ", h("q", words)]);
}

function controls(request) {
  if (!may("approvals.approve")) return h("p.outcome", badge("waiting"), " Your token may not settle it.");
  const name = `request ${request.id}`;
  async function settle(verb, field, more) {
    const words = readDraft(name) ?? "";
    if (verb === "answer" && !words.trim()) throw new Problem("Write an answer first.");
    const fields = { id: request.id, by: "dashboard", [field]: words, ...more };
    const { outcome, by } = await ask(`approvals.${verb}`, fields);
    Object.assign(request, { outcome, by, words });
    writeDraft(name, null);
  }
  const labelled = (label) => ({ "aria-label": label, placeholder: label });
  const deny = action("Deny", () => settle("deny", "reason"), "danger");
  if (request.kind === "question") {
    const answer = draft("textarea", name, { ...labelled("Your answer"), rows: 1, onkeydown: sendOnEnter });
    return form(() => settle("answer", "text"), h(".actions", answer, deny, h("button.primary", "Answer")));
  }
  // No form: Enter after a reason must not choose between the two.
  const onchange = (event) => (request.grant = event.target.value);
  const spans = SPANS.map(([value, text]) => h("option", { value, selected: value === request.grant }, text));
  return h(".actions",
    draft("input", name, labelled("Reason (optional)")),
    deny,
    request.grantable && h("select", { "aria-label": "How long to approve it", onchange }, spans),
    action("Approve", () => settle("approve", "reason", { grant: request.grant }), "primary"));
}
