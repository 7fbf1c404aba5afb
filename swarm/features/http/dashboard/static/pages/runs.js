// What runs now, as trees, and all tasks so far, a page at a time.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { cost, count, duration, now, plural } from "../format.js";
import { badge, card, empty, facts, moment, table, tiles } from "../parts/basics.js";
import { budgetBars } from "../parts/budget.js";
import { cancelButton, causeOf, flags } from "../parts/control.js";
import { filters, isFiltered, wanted } from "../parts/filters.js";
import { pager } from "../parts/paging.js";
import { here, runLink } from "../route.js";

const NO_SUCH_WORDS = "None match. Give whole words. A task that has not started is found only by its id.";
const NOT_SO_WRITTEN = "None match. A user, source or cause must be written in full, as its field suggests it.";
const ROLES = { user: "Asked", assistant: "Said", tool: "Read" };
const titleOf = (run) => h("a.title", { href: runLink(run.id) }, run.prompt || run.id);
const ageOf = (run) => duration((run.finished ?? now()) - run.created);
const originOf = (run) => [run.agent, run.user && `for ${run.user}`, run.parent ? "a child" : run.source];
const COLUMNS = [
  { title: "Status", cell: (run) => badge(run.status) },
  { title: "Task", cell: about, kind: "wide" },
  { title: "Tokens", cell: (run) => count(run.tree.tokens), kind: "minor number" },
  { title: "Cost", cell: (run) => cost(run.tree.cost), kind: "number cost" },
  { title: "Took", cell: ageOf, kind: "minor number" },
  { title: "Arrived", cell: (run) => moment(run.created), kind: "number" },
];

export async function runsPage({ query, agents }) {
  const isSearch = isFiltered(query);
  const [live, { tasks, older }] = await Promise.all([
    !isSearch && !query.before && ask("dashboard.live"),
    ask("dashboard.tasks", wanted(query)),
  ]);
  const hint = query.user || query.source || query.cause ? NOT_SO_WRITTEN : query.words && NO_SUCH_WORDS;
  const none = hint || (isSearch ? "None match." : "None yet.");
  return [
    filters(query, agents, tasks),
    live && atWork(live),
    card("Tasks", null,
      tasks.length ? h(".tasks", table(COLUMNS, tasks, (run) => run.id)) : empty(none),
      pager({ Newest: query.before && { before: null }, Older: older && { before: older } }, "body")),
  ];
}

function about(run) {
  const { match, tree } = run;
  const isInTitle = match && run.prompt.replace(/\s+/g, " ").includes(match.text);
  return [
    titleOf(run),
    match && !isInTitle && h("p.match", h("b", `${ROLES[match.role]}: `), marked(match.text)),
    h(".notes", facts(...originOf(run), tree.runs > 1 && plural(tree.runs, "run"), causeOf(run)), flags(run)),
  ];
}

/** With the words that were looked for standing out, where they are written the same. */
function marked(text) {
  const words = here().query.words?.match(/[\p{L}\p{N}]{2,}/gu);
  const parts = words ? text.split(new RegExp(`(${words.join("|")})`, "iu")) : [text];
  return parts.map((part, index) => (index % 2 ? h("mark", part) : part));
}

function atWork({ queue, trees, has_more: hasMore }) {
  return [
    tiles({ Running: count(queue.running), Waiting: count(queue.waiting), Queued: count(queue.queued) }),
    card("Live", hasMore && facts(`the newest ${trees.length}`),
      trees.length ? trees.map(tree) : empty("Nothing is running.")),
  ];
}

function tree({ runs, more }) {
  const [root] = runs;
  const branch = (run) =>
    h("li", { "data-key": run.id }, line(run), h("ul", runs.filter(({ parent }) => parent === run.id).map(branch)));
  return h("ul.tree", { "data-key": root.id },
    branch(root),
    more > 0 && h("li", h("a", { href: runLink(root.id) }, `and ${plural(more, "more run")}`)));
}

function line(run) {
  const origin = run.parent ? [run.agent] : originOf(run);
  const spent = run.tree.cost != null && `cost ${cost(run.tree.cost)}`;
  return h(".run",
    badge(run.status),
    h(".about", titleOf(run), h(".notes", facts(...origin, ageOf(run), spent), flags(run))),
    budgetBars(run),
    h(".actions", cancelButton(run)));
}
