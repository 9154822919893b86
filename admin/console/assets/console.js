// Progressive enhancements. Every page works without JavaScript except signing in to the portal, because only
// a script can read the token from a link's fragment.
"use strict";

const all = (selector) => document.querySelectorAll(selector);

function signInFromFragment() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  const form = document.forms.entrance;
  if (!form || !token) return;
  history.replaceState(null, "", location.pathname);
  for (const part of all("[data-entering]")) part.hidden = part.dataset.entering === "no";
  form.token.value = token;
  form.submit();
}

function enhance() {
  for (const time of all("time[datetime]")) {
    time.title = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "long" });
  }
  for (const button of all("[data-copy]")) button.hidden = false;
}

// The clipboard is unavailable without https, and in a frame that lacks the permission. The text is then
// selected, so that the visitor can copy it.
async function copy(button) {
  const code = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function isOutside(dialog, { clientX, clientY }) {
  const box = dialog.getBoundingClientRect();
  return clientX < box.left || clientX > box.right || clientY < box.top || clientY > box.bottom;
}

// A click outside a dialog closes it. A drag from inside the dialog to outside also fires a click, so remember
// where the pointer went down.
let pressedOutside = false;
addEventListener("pointerdown", (event) => (pressedOutside = event.target.matches("dialog") && isOutside(event.target, event)));

addEventListener("click", (event) => {
  const control = event.target.closest("button, a");
  // Ignore the second click of a double-click. It may land on a dialog or a page that the first click opened.
  if (event.detail > 1) {
    if (control) event.preventDefault();
  } else if (control?.popoverTargetElement) {
    // Open the dialog as a modal. As a popover, which is the fallback without JavaScript, it would let clicks and
    // the Tab key reach the page behind it.
    event.preventDefault();
    const dialog = control.popoverTargetElement;
    if (dialog.open) dialog.close();
    else dialog.showModal();
  } else if (control?.matches("[data-copy]")) {
    copy(control);
  } else if (pressedOutside && event.target.matches("dialog")) {
    event.target.close();
  }
});

// Block another submission for 10 seconds. The server would ignore it, but the browser would show the "already
// sent" response in place of the first one.
let sentAt = -Infinity;
addEventListener("pageshow", () => (sentAt = -Infinity));
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.timeStamp - sentAt < 10_000) event.preventDefault();
  else sentAt = event.timeStamp;
});

// A notice is about the action that was just taken. Remove it from the URL, so that a reload does not repeat
// it, and from the page after a few seconds.
const opened = new URL(location);
if (opened.searchParams.has("done")) {
  opened.searchParams.delete("done");
  history.replaceState(null, "", opened);
  setTimeout(() => document.getElementById("notice")?.remove(), 6000);
}

addEventListener("hashchange", signInFromFragment);
signInFromFragment();
enhance();
