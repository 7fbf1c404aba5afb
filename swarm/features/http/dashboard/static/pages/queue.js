// What waits, why and until when. Each count is a link that narrows the page to its runs.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { duration, figure, now, plural, relative, sum } from "../format.js";
import { card, empty, facts, moment, sentence, table } from "../parts/basics.js";
import { pager } from "../parts/paging.js";
import { awaited } from "../problems.js";
import { changed, runLink } from "../route.js";

const FILTERS = ["reason", "priority", "agent", "user"];
const narrowed = (name, value, text = value) => h("a", { href: changed({ [name]: `${value}`, page: null }) }, text);
const until = (why) => why?.until && why.until > now() && [moment(why.until), ` (${relative(why.until)})`];
const inWords = (why) => why && sentence(awaited(why.detail));
const REASONS = [
  { title: "Runs", cell: (group) => h("b", figure(group.runs)), kind: "number" },
  { title: "Wait for", cell: (group) => narrowed("reason", group.reason, inWords(group)), kind: "wide wraps" },
  { title: "Until (the soonest)", cell: until, kind: "number until" },
];
const RUNS = [
  { title: "Task", cell: task, kind: "wide wraps" },
  { title: "Waits for", cell: (run) => inWords(run.waiting_for), kind: "wraps reason" },
  { title: "Until", cell: (run) => until(run.waiting_for), kind: "number until" },
];

export async function queuePage({ query }) {
  const { reason, agent, user } = query;
  const [priority, page] = [query.priority && Number(query.priority), Number(query.page) || 0];
  const queue = await ask("queue.show", { reason, priority, agent, user, page });
  const filters = FILTERS.filter((name) => query[name]);
  const lift = (name) =>
    h("a.button", { href: changed({ [name]: null, page: null }), "aria-label": `Show any ${name}` },
      `${name}: ${query[name]} ✕`);
  const chips = filters.length > 0 && h(".toolbar", { "data-key": "filters" }, filters.map(lift));
  const nothing = filters.length ? "No waiting run matches." : "Nothing waits.";
  if (!queue.total) return [chips, card("Queue", null, empty(nothing))];
  const others = queue.total - sum(queue.users.map(([, runs]) => runs));
  return [
    chips,
    card("Queue", facts(plural(queue.total, "run")),
      h(".stacking.reasons", table(REASONS, queue.reasons, (group) => group.detail))),
    h(".thirds", { "data-key": "counts" },
      counts("priority", queue.priorities),
      counts("agent", queue.agents),
      counts("user", [...queue.users, ...(others ? [[null, others]] : [])])),
    card("Runs", facts("highest priority first, then oldest"),
      queue.runs.length ? h(".stacking", table(RUNS, queue.runs, (run) => run.id)) : empty("The queue is shorter now."),
      pager({ Previous: page > 0 && { page: page - 1 }, Next: queue.has_more && { page: page + 1 } })),
  ];
}

/** `pairs` are a value and its number of runs. An empty value is none, and null stands for all the rest. */
function counts(name, pairs) {
  const label = (value) => (value === null ? "others" : value === "" ? `no ${name}` : narrowed(name, value));
  const line = ([value, runs]) => h("li", h("span", label(value)), h("b", figure(runs)));
  return card(`By ${name}`, null, h("ul.counts", pairs.map(line)));
}

function task(run) {
  return [
    h("a.subject", { href: runLink(run.id) }, run.prompt || run.id),
    facts(
      run.agent,
      run.user,
      `priority ${run.priority}`,
      run.parent && "a child",
      `arrived ${duration(now() - run.created)} ago`,
      run.deadline && ["deadline ", moment(run.deadline)]),
  ];
}
