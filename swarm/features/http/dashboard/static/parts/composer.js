// The dialog for a new task.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { go, runLink } from "../route.js";

function newId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function openComposer(agents) {
  let id = newId(); // sending the same words twice, as after a lost answer, makes one run
  const complaint = h("p.complaint", { role: "alert" });

  async function onsubmit(event) {
    event.preventDefault();
    const { agent, prompt, session } = Object.fromEntries(new FormData(event.target));
    try {
      go(runLink(await ask("web.submit", { agent, task: { id, prompt, session: session.trim() || null } })));
      dialog.close();
    } catch (problem) {
      complaint.textContent = problem.message;
    }
  }

  const options = agents.map((name) => h("option", { selected: name === "main" }, name));
  const dialog = h("dialog.card", { "aria-label": "New task" },
    h("form", { onsubmit, oninput: () => (id = newId()) },
      h("h2", "New task"),
      h("label", "Prompt", h("textarea", { name: "prompt", rows: 6, required: true, autofocus: true })),
      h(".pair",
        h("label", "Agent", h("select", { name: "agent" }, options)),
        h("label", "Session", h("input", { name: "session", placeholder: "a new one" }))),
      complaint,
      h(".actions",
        h("button", { type: "button", onclick: () => dialog.close() }, "Close"),
        h("button.primary", "Submit"))));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}
