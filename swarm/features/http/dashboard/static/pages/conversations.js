// The latest conversations, and a box to begin one.

import { ask, may, newId } from "../api.js";
import { h } from "../dom.js";
import { badge, card, empty, facts, moment } from "../parts/basics.js";
import { agentMenu, messageBox, userField } from "../parts/composer.js";
import { flags } from "../parts/control.js";
import { more } from "../parts/paging.js";
import { conversationLink, go } from "../route.js";

const PAGE = 25;
let session = newId();

export async function conversationsPage({ query, agents }) {
  const limit = Number(query.limit) || PAGE;
  const latest = await ask("dashboard.conversations", { limit });
  return h(".narrow",
    may("web.submit") && opening(agents),
    card("Conversations", null,
      latest.length ? latest.map(line) : empty("None yet. Any run can be continued from its page."),
      latest.length === limit && more("More", { limit: limit + PAGE })));
}

function opening(agents) {
  return messageBox({
    name: "opening",
    label: "Start a conversation",
    fields: h(".fields", agentMenu("opening agent", agents), userField("opening user")),
    address: ({ agent, user }) => ({ agent, task: { session: `web-${session}`, user: user.trim() || null } }),
    onsent(id) {
      session = newId();
      go(conversationLink(id));
    },
  });
}

function line(last) {
  return h(".conversation", { "data-key": `${last.agent} ${last.session} ${last.user}` },
    h(".about",
      h("a.title", { href: conversationLink(last.id) }, last.opening),
      last.prompt !== last.opening && h("p.match", `Last: ${last.prompt}`),
      facts(last.agent, last.user && `for ${last.user}`, h("code", last.session), moment(last.created)),
      flags(last)),
    last.status !== "completed" && badge(last.status));
}
