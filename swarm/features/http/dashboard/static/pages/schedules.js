// The schedules, and what became of their slots.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { date, plural } from "../format.js";
import { action } from "../parts/acting.js";
import { badge, card, choice, empty, facts, moment, table } from "../parts/basics.js";
import { go, runLink } from "../route.js";

const timeOf = (iso) => Date.parse(iso) / 1000;
const TICKS = [
  { title: "Status", cell: (tick) => badge(tick.status ?? "unknown") },
  { title: "Schedule", cell: ({ run, schedule }) => (run ? h("a", { href: runLink(run) }, schedule) : schedule) },
  { title: "Reason", cell: (tick) => h("span.title", { title: tick.reason }, tick.reason), kind: "wide" },
  { title: "Slot", cell: (tick) => date(timeOf(tick.slot)), kind: "minor number" },
  { title: "When", cell: (tick) => moment(timeOf(tick.slot)), kind: "number" },
];

export async function schedulesPage({ query: { name } }) {
  const [schedules, ticks] = await Promise.all([ask("schedule.list"), ask("schedule.history", { name })]);
  const names = [["", "All schedules"], ...schedules.map((each) => [each.name, each.name])];
  const none = "None yet. Add `schedules` or a `heartbeat` to agents.yaml.";
  return [
    card("Schedules", null, schedules.length ? schedules.map(line) : empty(none)),
    card("History", choice("name", name, names),
      ticks.length ? table(TICKS, ticks, (tick) => tick.run) : empty("Nothing has fired yet.")),
  ];
}

function line({ name, agent, when, next, paused, reason, failures }) {
  return h(".schedule", { "data-key": name },
    badge(paused ? "paused" : next ? "active" : "over"),
    h(".about",
      h("span.title", name),
      facts(
        agent,
        h("code", when),
        next && ["next ", moment(timeOf(next))],
        reason,
        failures > 0 && `${plural(failures, "failure")} in a row`)),
    h(".actions",
      action("Run now", async () => go(runLink((await ask("schedule.run", { name })).id))),
      action(paused ? "Resume" : "Pause", () => ask(paused ? "schedule.resume" : "schedule.pause", { name }))));
}
