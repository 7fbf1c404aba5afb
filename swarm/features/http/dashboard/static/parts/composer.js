// The dialog for a new task.

import { ask } from "../api.js";
import { h, show } from "../dom.js";
import { draft } from "../drafts.js";
import { go, runLink } from "../route.js";
import { form } from "./acting.js";

function newId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function openComposer(agents) {
  let id = newId(); // sending the same words twice, as after a lost answer, makes one run

  async function submit({ agent, prompt, session }) {
    go(runLink(await ask("web.submit", { agent, task: { id, prompt, session: session.trim() || null } })));
    dialog.close();
  }

  const usual = agents.includes("main") ? "main" : agents[0];
  const dialog = h("dialog.card", { "aria-label": "New task", oninput: () => (id = newId()) });
  show(dialog, form(submit,
    h("h2", "New task"),
    h("label", "Prompt", draft("textarea", "task", { name: "prompt", rows: 6, required: true, autofocus: true })),
    h(".pair",
      h("label", "Agent",
        draft("select", "task agent", { name: "agent", value: usual }, agents.map((name) => h("option", name)))),
      h("label", "Session", draft("input", "task session", { name: "session", placeholder: "a new one" }))),
    h(".actions",
      h("button", { type: "button", onclick: () => dialog.close() }, "Close"),
      h("button.primary", "Submit"))));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}
