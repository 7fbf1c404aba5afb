// Buttons and forms that change something. Each acts once for a double click, and says so if it fails.

import { h } from "../dom.js";
import { dropDrafts } from "../drafts.js";
import { wordsFor } from "../problems.js";
import { refresh } from "../route.js";
import { sentence } from "./basics.js";

const REST_MS = 600; // longer than a double click
const NOTICE_MS = 8000;
let noticeTimer;
let hasClickActed = false;

/** A button. `work(button)` may throw, and the page is drawn again after it. */
export function action(label, work, kind) {
  const onclick = ({ currentTarget: button }) => once(button, () => work(button), notify);
  return h("button", { type: "button", class: kind, onclick }, label);
}

/**
 * A form, sent by its plain `button` or by Enter. `work(fields, button)` gets the values by their names.
 * If it throws, the form shows why and keeps its drafts. Otherwise they are dropped.
 */
export function form(work, ...content) {
  function onsubmit(event) {
    event.preventDefault();
    const { currentTarget: element, submitter } = event;
    const complain = (text) => element.querySelector(":scope > .complaint").replaceChildren(...sentence(text));
    const send = async () => {
      const fields = Object.fromEntries(new FormData(element, submitter));
      const drop = dropDrafts(element);
      complain("");
      await work(fields, submitter);
      drop();
    };
    once(element, send, complain);
  }
  return h("form", { onsubmit }, content, h("p.complaint", { role: "alert", "data-own": true }));
}

/** For the `onkeydown` of a `textarea`. Shift+Enter starts a new line, as Enter does on a phone. */
export function sendOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  event.currentTarget.form.requestSubmit();
}

/** A line at the foot of the window, for a while. */
export function notify(text) {
  const notice = document.querySelector("#notice");
  notice.replaceChildren(...sentence(text));
  notice.hidden = false;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.hidden = true), NOTICE_MS);
}

/** The element rests until the page shows what came of it, so a "Pause" that has become "Resume" is not pressed too. */
async function once(element, work, complain) {
  if (element.ariaDisabled) return;
  hasClickActed = true;
  element.ariaDisabled = "true";
  const rest = new Promise((resolve) => setTimeout(resolve, REST_MS));
  try {
    await work();
  } catch (problem) {
    complain(wordsFor(problem));
  }
  await Promise.all([refresh(), rest]);
  element.ariaDisabled = null;
}

// By the second click of a pair, another button or a link may have moved under the pointer.
addEventListener("click", (event) => {
  if (event.detail < 2) hasClickActed = false;
  if (!hasClickActed) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
