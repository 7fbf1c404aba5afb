// One step in full. For a turn of the model, that is the request as the model got it.

import { ask, may, remembering } from "../api.js";
import { h } from "../dom.js";
import { cost, count, duration, now, plural } from "../format.js";
import { changed, runLink } from "../route.js";
import { facts } from "./basics.js";
import { callText, messagesOf } from "./messages.js";
import { nameOf } from "./waterfall.js";

const remembered = remembering();

export async function inspector(step) {
  const { span } = step;
  const used = span.tokens;
  return h("aside.card.inspector", { "data-key": span.id },
    h(".heading", h("h2", nameOf(step)), h("a.button.quiet", { href: changed({ span: null }) }, "Close")),
    facts(
      span.kind === "run" ? h("a", { href: runLink(span.run) }, span.run) : span.model,
      duration((span.end ?? now()) - span.start),
      used && `${count(used.input)} in${used.cached ? ` (${count(used.cached)} cached)` : ""}`,
      used && `${count(used.output)} out`,
      span.cost != null && `cost ${cost(span.cost)}`,
      span.fault ?? span.reason),
    await contentOf(step));
}

async function contentOf({ span, run, iteration }) {
  const key = span.end && `${span.id} ${span.end}`;
  try {
    if (iteration && span.end && may("observe.replay")) {
      return request(await remembered(key, () => ask("observe.replay", { id: run, iteration })));
    }
    const { input, output } = await remembered(key, () => ask("dashboard.span", { run, id: span.id }));
    return [input && block("input", readable(input)), output && block("output", output)];
  } catch (problem) {
    if (problem.status === 503) throw problem;
    return h("p.complaint", problem.message);
  }
}

function request({ body, exact, reply }) {
  const sent = JSON.parse(body);
  const messages = messagesOf(sent);
  const [system, others] = [true, false].map((wanted) => messages.filter(({ role }) => (role === "system") === wanted));
  const firstNew = others.findLastIndex(({ role }) => role === "assistant") + 1;
  const blocks = (list) => list.map(({ role, text }) => block(role, text));
  const calls = reply.calls.map((call) => callText(call.name, call.arguments));
  return [
    h("h3", "What the model saw",
      exact ? h("span.exact", "matches the recorded hash") : h("span.complaint", "differs from the recorded hash")),
    system.length > 0 && folded("System prompt", blocks(system)),
    sent.tools && folded(plural(sent.tools.length, "tool"), h("pre", JSON.stringify(sent.tools, null, 2))),
    firstNew > 0 && folded(plural(firstNew, "earlier message"), blocks(others.slice(0, firstNew))),
    blocks(others.slice(firstNew)),
    h("h3", "What it replied"),
    block("assistant", [reply.text, ...calls].filter(Boolean).join("\n\n")),
    folded("The request's bytes", h("pre.raw", body)),
  ];
}

/** JSON is indented, unless parsing would change it, as it does a very long number. */
function readable(text) {
  try {
    return /\d{16}/.test(text) ? text : JSON.stringify(JSON.parse(text), null, 2);
  } catch {
    return text;
  }
}

const block = (role, text) => h(".message", { "data-role": role }, h("span", role), h("pre", text));
const folded = (title, content) => h("details", h("summary", title), content);
