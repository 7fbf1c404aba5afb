// The schedules, and what became of their slots. Times are on each schedule's own clock.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { clock, now, plural, relative } from "../format.js";
import { action } from "../parts/acting.js";
import { badge, card, choice, empty, facts, sentence, table } from "../parts/basics.js";
import { pager } from "../parts/paging.js";
import { concerning, state } from "../parts/rows.js";
import { go, runLink } from "../route.js";

const PAGE = 25;
const ISO_TIME = /(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d\d:\d\d)/;
const timeOf = (iso) => Date.parse(iso) / 1000;
const wallOf = (iso) => new Date(`${iso.slice(0, 19)}Z`);
const offsetOf = (iso) => `UTC${iso.slice(19)}`.replace("+00:00", "");

export async function schedulesPage({ query: { name, before } }) {
  const [schedules, tasks, ticks] = await Promise.all([
    ask("schedule.list"),
    ask("schedule.tasks"),
    ask("schedule.history", { name, limit: PAGE + 1, before: before && Number(before) }),
  ]);
  const names = [...new Set([...schedules.map((each) => each.name), name])].filter(Boolean);
  const menu = choice("name", name, [["", "All schedules"], ...names.map((each) => [each, each])], { before: null });
  menu.ariaLabel = "Schedule";
  const none = "None yet. Add `schedules` or a `heartbeat` to agents.yaml.";
  return [
    card("Schedules", null, schedules.length ? schedules.map((each) => line(each, tasks[each.name])) : empty(none)),
    card("History", menu,
      ticks.length ? history(ticks.slice(0, PAGE), schedules) : empty("Nothing has fired yet."),
      pager({ Newest: before && { before: null }, Older: ticks.length > PAGE && { before: ticks[PAGE - 1].id } })),
  ];
}

/** An ISO time as the clocks in its own zone show it. */
function wallClock(iso) {
  const isThisYear = wallOf(iso).getUTCFullYear() === new Date(now() * 1000).getFullYear();
  const parts = { weekday: "short", month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
  const text = wallOf(iso).toLocaleString([], { ...parts, year: isThisYear ? undefined : "numeric", timeZone: "UTC" });
  return h("time", { datetime: iso }, text);
}

const withClocks = (text) => text.split(ISO_TIME).map((part, index) => (index % 2 ? wallClock(part) : sentence(part)));

function line(schedule, task) {
  const { name, agent, paused, active_hours: hours } = schedule;
  const isJob = name.startsWith("job:"); // which an agent has set
  const runNow = async () => go(runLink((await ask("schedule.run", { name })).id));
  const end = () => confirm(`End this job for good?\n\n${task?.prompt ?? name}`) && ask("schedule.cancel", { name });
  const buttons = [
    action("Run now", runNow),
    action(paused ? "Resume" : "Pause", () => ask(paused ? "schedule.resume" : "schedule.pause", { name })),
    isJob && action("End", end, "danger"),
  ];
  return h(".row.schedule", { "data-key": name },
    state(...stateOf(schedule)),
    h(".about",
      h("b.subject", name),
      h("p", task?.prompt),
      facts(agent, task?.user && `for ${task.user}`, withClocks(schedule.when_in_words), hours && `active ${hours}`),
      troubleOf(schedule)),
    h(".next", nextOf(schedule)),
    h(".actions", buttons.filter(Boolean).map((button) => concerning(name, button))));
}

const isBackingOff = ({ backoff_until: until }) => until && timeOf(until) > now();

function stateOf(schedule) {
  if (schedule.paused) return ["paused", "wary"];
  if (schedule.blocked_by) return ["blocked", "bad"];
  if (isBackingOff(schedule)) return ["backing off", "bad"];
  if (schedule.failures) return ["failing", "wary"];
  return schedule.next ? ["active", "good"] : [schedule.held ? "never due" : "over"];
}

function troubleOf(schedule) {
  const { failures, backoff_until: until, blocked_by: run, reason } = schedule;
  return h("p.complaint",
    reason && reason !== "by hand" && `Paused by a ${reason}: mend that, then resume it. `,
    failures > 0 && `${plural(failures, "failure")} in a row. `,
    isBackingOff(schedule) && ["It backs off until ", wallClock(until), ". "],
    run && ["It waits for ", h("a", { href: runLink(run) }, "a run"), " whose agent is gone. Cancel that run."]);
}

function nextOf({ next, zone, held, paused }) {
  if (!next) return facts(paused ? "Not until it is resumed" : held ? "No slot falls in its hours" : "No more slots");
  const isElsewhere = wallOf(next) - Date.parse(next) !== -new Date(next).getTimezoneOffset() * 60_000;
  return [
    "Next ", h("b", wallClock(next)), " ", h("span.zone", zone),
    facts(relative(timeOf(next)), isElsewhere && `${clock(timeOf(next))} your time`),
    held && facts(held === "backing off" ? "the first slot after its back-off" : "the first slot in its hours"),
  ];
}

function history(ticks, schedules) {
  // The host's zone has only an abbreviation, which may be another in summer.
  const zones = new Map(schedules.filter(({ zone }) => zone.includes("/")).map(({ name, zone }) => [name, zone]));
  const slot = (tick) => [wallClock(tick.slot), " ", h("span.zone", zones.get(tick.schedule) ?? offsetOf(tick.slot))];
  const columns = [
    { title: "Status", cell: (tick) => badge(tick.status ?? "unknown") },
    { title: "Schedule", cell: ({ run, schedule }) => (run ? h("a", { href: runLink(run) }, schedule) : schedule) },
    { title: "Slot", cell: slot },
    { title: "Reason", cell: (tick) => tick.reason && withClocks(tick.reason), kind: "wide wraps" },
  ];
  return h(".stacking", table(columns, ticks, (tick) => tick.id));
}
