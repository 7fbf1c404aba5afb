// The fields that find tasks. All their values are in the address.

import { h } from "../dom.js";
import { choice, field } from "./basics.js";

const STATUSES = ["queued", "running", "waiting", "completed", "exhausted", "failed", "cancelled"];
const SOURCES = ["bus", "chat", "cli", "fork", "heartbeat", "http", "schedule", "trigger", "webhook"];
const CAUSES = ["answer", "approval", "billing", "deadline", "key", "model", "outcome_unknown"];
const FURTHER = ["agent", "status", "user", "source", "cause", "from", "to"];
const FIRST_PAGE = { before: null };

export const isFiltered = (query) => ["words", ...FURTHER].some((name) => query[name]);

/** As `dashboard.tasks` takes them. Days are the reader's own, and both count whole. */
export function wanted({ words, agent, status, user, source, cause, from, to, before }) {
  function midnight(day, later) {
    const time = new Date(`${day}T00:00`);
    return time.setDate(time.getDate() + later) / 1000;
  }
  const [since, until] = [from && midnight(from, 0), to && midnight(to, 1)];
  return { words, agent, status, user, source, cause, since, until, before: before && Number(before) };
}

/** The fields suggest what the `tasks` on the page have. */
export function filters(query, agents, tasks) {
  const input = (name, placeholder, more) => field(name, query[name], placeholder, FIRST_PAGE, more);
  const menu = (name, values) =>
    choice(name, query[name], [["", "any"], ...values.map((value) => [value, value])], FIRST_PAGE);
  function suggesting(name, usual = []) {
    const values = new Set([...tasks.map((task) => task[name]).filter(Boolean), ...usual]);
    const options = [...values].sort().map((value) => h("option", { value }));
    return [input(name, "any", { list: `${name}s` }), h("datalist", { id: `${name}s` }, options)];
  }
  const used = FURTHER.filter((name) => query[name]);
  const isOpen = matchMedia("(min-width: 801px)").matches || used.length > 0;
  return h("search.card.filters", { "data-key": "filters" },
    h(".actions",
      input("words", "Find runs by words or id", { "aria-label": "Find runs by words or id" }),
      isFiltered(query) && h("a.button", { href: "#/runs" }, "Clear")),
    h("details", { open: isOpen },
      h("summary", "Filters", used.length > 0 && `: ${used.join(", ")}`),
      h(".fields",
        h("label", "Agent", menu("agent", agents)),
        h("label", "Status", menu("status", STATUSES)),
        h("label", "User", suggesting("user")),
        h("label", "Source", suggesting("source", SOURCES)),
        h("label", "Cause", suggesting("cause", CAUSES)),
        h("label", "From", input("from", null, { type: "date" })),
        h("label", "To", input("to", null, { type: "date" })))));
}
