// How the daemon and what it depends on fare: what `swarm status` and `swarm workers` say.

import { ask, may } from "../api.js";
import { h } from "../dom.js";
import { duration, figure, now, plural, relative } from "../format.js";
import { card, facts, moment, sentence } from "../parts/basics.js";
import { row, state } from "../parts/rows.js";

const REFUSALS = { key: "key refused", billing: "billing refused" };
const OUTCOMES = {
  answered: "answered",
  transient: "failed",
  rate_limit: "over its rate limit",
  key: "refused for the key",
  billing: "refused for billing",
  input_too_long: "too long",
  output_limit: "over its output limit",
  refusal: "declined",
  request: "rejected as invalid",
};
const name = (text) => h("b.subject", text);
const complaint = (text) => text && h("p.complaint", sentence(text));
const section = (title, rows) => rows.length > 0 && card(title, null, rows);
const each = (reports, line) => Object.entries(reports ?? {}).map(([key, report]) => line(key, report));

export async function statusPage() {
  const [report, workers] = await Promise.all([ask("daemon.status"), may("workers.list") ? ask("workers.list") : []]);
  return h(".halves",
    h(".page",
      section("Models", each(report.models, model)),
      section("Bridges", each(report.bridges, bridge)),
      section("Bus", report.bus ? [bus(report.bus)] : []),
      section("MCP servers", each(report.mcp, toolServer))),
    h(".page",
      card("Daemon", null, daemon(report)),
      section("Workers", workers.map(worker)),
      section("Alerts", (report.alerts ?? []).toReversed().map(alertLine))));
}

function stateOfModel({ trouble, failure, pause, pace, requests }) {
  if (REFUSALS[failure]) return [REFUSALS[failure], "bad"];
  if (trouble) return ["away", "bad"];
  if (pause || pace || failure === "rate_limit") return ["paced", "wary"];
  if (failure) return ["retrying", "wary"];
  if (requests.answered) return ["answering", "good"];
  return Object.keys(requests).length ? ["failing", "bad"] : ["not asked yet"];
}

function model(key, report) {
  const outcome = ([kind, times]) => `${figure(times)} ${OUTCOMES[kind] ?? kind}`;
  const outcomes = Object.entries(report.requests).map(outcome).join(", ");
  return row(key, state(...stateOfModel(report)), [
    name(key),
    facts(
      report.in_flight && `${plural(report.in_flight, "request")} in flight`,
      report.pace && `at most ${figure(report.pace)} a minute`,
      report.pause >= 1 && `next try ${relative(now() + report.pause)}`,
      outcomes && `requests since the daemon started: ${outcomes}`),
    complaint(report.trouble),
  ]);
}

const connection = (isConnected) => (isConnected ? state("connected", "good") : state("not connected", "bad"));

function stateOfBridge({ connected, trouble, faults, held_by: holder }) {
  if (holder) return state("elsewhere");
  if (!connected) return trouble ? connection(false) : state("starting", "wary");
  if (trouble) return state("cannot send", "bad");
  return state("connected", faults.length ? "wary" : "good");
}

function bridge(key, report) {
  const { platform, trouble, faults, undelivered: lost, held_by: holder } = report;
  return row(key, stateOfBridge(report), [
    name(key),
    facts(
      platform !== key && platform,
      holder && `on the worker ${holder}`,
      lost && `${plural(lost, "message")} undelivered`),
    [trouble, ...faults].map(complaint),
  ]);
}

function bus({ kind, connected, servers, trouble, unread_streams: unread, dropped_by_triggers: dropped }) {
  return row(kind, connection(connected), [
    name(kind),
    facts(
      ...servers.filter((url) => url !== kind).map((url) => h("code", url)),
      dropped && `${plural(dropped, "message")} dropped by triggers`),
    [trouble, ...unread].map(complaint),
  ]);
}

function toolServer(key, words) {
  if (words === "starting") return row(key, state(words, "wary"), name(key));
  const isUp = /^\d+ tools$/.test(words);
  return row(key, connection(isUp), [name(key), isUp ? facts(words) : complaint(words)]);
}

function daemon({ daemon: { stopping, started, pid, needs_restart: waiting }, home, config, stranded, outbox }) {
  const unsent = each(outbox, (lane, messages) => `${figure(messages)} (${lane})`).join(", ");
  return row("daemon", stopping ? state("stopping", "wary") : state("running", "good"), [
    name(`Up for ${duration(now() - started)}`),
    facts(["since ", moment(started)], `pid ${pid}`, unsent && `yet to send: ${unsent}`),
    facts(["state ", h("code", home)]),
    config && facts(["configuration ", h("code", config)]),
    waiting.length > 0 && complaint(`Changes to ${waiting.join(", ")} wait for a restart.`),
    each(stranded, (agent, runs) =>
      complaint(`The agent ${agent} is not configured here, and has ${plural(runs, "unfinished run")}.`)),
  ]);
}

function worker({ id, host, pid, joined, seen, runs, slots, agents, duties }) {
  return row(id, slots && runs >= slots ? state("full", "wary") : runs ? state("at work", "good") : state("idle"), [
    name(`${host}, pid ${pid}`),
    facts(
      slots ? `${runs} of ${plural(slots, "slot")} in use` : `${plural(runs, "run")}, and takes no more`,
      ["joined ", moment(joined)],
      now() - seen >= 5 && `last seen ${relative(seen)}`,
      h("code", id)),
    facts(agents.length > 0 && `serves ${agents.join(", ")}`, duties.length > 0 && `duties: ${duties.join(", ")}`),
  ]);
}

const alertLine = ({ at, text }) => h(".change", facts(moment(Date.parse(at) / 1000)), h("p", sentence(text)));
