// What runs now, as trees, and all tasks so far, a page at a time.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { cost, count, duration, now, plural } from "../format.js";
import { badge, card, choice, empty, facts, moment, table, tiles } from "../parts/basics.js";
import { budgetBars } from "../parts/budget.js";
import { cancelButton, holdOf } from "../parts/control.js";
import { changed, runLink } from "../route.js";

const STATUSES = ["queued", "running", "waiting", "completed", "exhausted", "failed", "cancelled"];
const titleOf = (run) => h("a.title", { href: runLink(run.id), title: run.prompt }, run.prompt);
const ageOf = (run) => duration((run.finished ?? now()) - run.created);
const COLUMNS = [
  { title: "Status", cell: (run) => badge(run.status) },
  { title: "Task", cell: titleOf, kind: "wide" },
  { title: "Agent", cell: (run) => run.agent, kind: "minor" },
  { title: "Source", cell: (run) => run.source, kind: "minor" },
  { title: "Iterations", cell: (run) => run.iterations, kind: "minor number" },
  { title: "Tokens", cell: (run) => count(run.tokens), kind: "minor number" },
  { title: "Cost", cell: (run) => cost(run.cost), kind: "minor number" },
  { title: "Took", cell: ageOf, kind: "minor number" },
  { title: "Arrived", cell: (run) => moment(run.created), kind: "number" },
];

export async function runsPage({ query: { agent, status, before }, agents }) {
  const [{ queue, trees, has_more: hasMore }, { tasks, older }] = await Promise.all([
    ask("dashboard.live"),
    ask("dashboard.tasks", { agent, status, before: before && Number(before) }),
  ]);
  const menu = (name, current, all, values) =>
    choice(name, current, [["", all], ...values.map((value) => [value, value])], { before: null });
  return [
    tiles({ Running: count(queue.running), Waiting: count(queue.waiting), Queued: count(queue.queued) }),
    !before && card("Live", hasMore && facts(`the newest ${trees.length}`),
      trees.length ? trees.map(tree) : empty("Nothing is running.")),
    card("Tasks", [menu("agent", agent, "All agents", agents), menu("status", status, "Any status", STATUSES)],
      tasks.length ? table(COLUMNS, tasks, (run) => run.id) : empty(agent || status ? "None match." : "None yet."),
      h(".actions.pager",
        before && h("a.button", { href: changed({ before: null }) }, "Newest"),
        older && h("a.button", { href: changed({ before: older }) }, "Older"))),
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
  return h(".run",
    badge(run.status),
    h(".about", titleOf(run), facts(run.agent, !run.parent && run.source, ageOf(run), holdOf(run))),
    budgetBars(run),
    h(".actions", cancelButton(run)));
}
