// A reply while the model writes it. A tab follows one run at a time, and only while it shows that run:
// a browser has six connections to the daemon for all its tabs.

import { request } from "../api.js";
import { h, show } from "../dom.js";
import { refresh } from "../route.js";

const CHANGES_STATE = ["begun", "waiting", "result"];
let followed = null;

export function streamOf({ id, status }) {
  function onshow(element) {
    if (followed?.id !== id) {
      followed?.connection?.abort();
      followed = { id, position: 0, text: "", activity: "" };
    }
    Object.assign(followed, { element, isRunning: status === "running" });
    paint(followed);
    if (!followed.connection && !document.hidden) follow(followed);
  }
  return h(".stream", { "data-key": `stream ${id}`, "data-own": true, onshow });
}

/** After each drawing of the page. */
export function leaveUnseenStream() {
  if (followed && (document.hidden || !followed.element.isConnected)) followed.connection?.abort();
}

/** If the connection breaks, the page's next drawing opens another. */
async function follow(run) {
  const { signal } = (run.connection = new AbortController());
  const headers = run.position ? { "Last-Event-ID": run.position } : {};
  try {
    for await (const event of events(await request(`v1/runs/${run.id}/events`, { headers, signal }))) {
      run.position = event.position ?? run.position;
      if (event.id === run.id) take(run, event);
      paint(run);
      if (CHANGES_STATE.includes(event.type)) redrawSoon();
    }
  } catch {
    // The frame says so if the daemon is away.
  }
  run.connection = null;
}

function take(run, event) {
  if (event.type === "delta") {
    Object.assign(run, { text: (run.isWriting ? run.text : "") + event.text, activity: "", isWriting: true });
  } else if (event.type === "reply" && event.calls.length) {
    const tools = [...new Set(event.calls.map(({ name }) => name))];
    Object.assign(run, { text: event.text, activity: `Using ${tools.join(", ")}`, isWriting: false });
  } else if (event.type === "failed_request") {
    Object.assign(run, { text: "", activity: `A call of the model failed: ${event.reason}`, isWriting: false });
  } else if (["reply", "begun"].includes(event.type)) {
    Object.assign(run, { activity: "", isWriting: false });
  }
}

function paint({ element, text, activity, isWriting, isRunning }) {
  show(element, text && h("p.prose", text), isRunning && !isWriting && h("p.activity", activity || "Working"));
}

let redrawing;

/** A run's past comes all at once. */
function redrawSoon() {
  clearTimeout(redrawing);
  redrawing = setTimeout(refresh, 50);
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const frames = (rest + read.value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      const field = (name) => frame.split("\n").find((line) => line.startsWith(name))?.slice(name.length);
      if (field("data: ")) yield { ...JSON.parse(field("data: ")), position: field("id: ") };
    }
  }
}
