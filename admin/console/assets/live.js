// Refreshes a page automatically. It fetches the page again every few seconds and patches each [data-live]
// element in place, so that the focus, open rows and open dialogs are kept.
"use strict";

// keyOf identifies a node across refreshes: a node is patched only from a new node with the same key. So a
// button never becomes a different action, an open row a different attempt, or a selected option another.
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  if (node.matches("option")) return `OPTION,${node.value}`;
  const own = ["id", "href", "action", "formaction", "value", "popovertarget"].map((name) => (node.name === "once" ? "" : node.getAttribute(name)));
  const link = node.matches("tr") && node.querySelector("a")?.getAttribute("href");
  return [node.nodeName, link, ...own].join();
}

function inUse(node) {
  const open = "details[open], dialog[open]";
  return node instanceof Element && (node.contains(document.activeElement) || node.matches(open) || node.querySelector(open) !== null);
}

// Reports whether the browser or console.js sets an attribute. A refresh leaves such an attribute alone.
const isSetInBrowser = (element, name) =>
  name === "open" || (name === "hidden" && "copy" in element.dataset) || (name === "title" && element.matches("time"));

// update patches node to match next. It returns false if it kept an element that next no longer has, because
// that element is focused or open.
function update(node, next) {
  if (!(node instanceof Element)) {
    if (node.data !== next.data) node.data = next.data;
    return true;
  }
  for (const name of new Set([...node.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (isSetInBrowser(node, name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }

  let current = true;
  const rest = [...node.childNodes];
  const drop = (count) => {
    for (const gone of rest.splice(0, count)) {
      if (inUse(gone)) current = false;
      else gone.remove();
    }
  };
  for (const wanted of [...next.childNodes]) {
    const key = keyOf(wanted);
    // A text node matches only the next old node. Searching further would let white space match a later node, and
    // drop the rows in between.
    const at = wanted instanceof Element ? rest.findIndex((child) => keyOf(child) === key) : rest[0]?.nodeName === key ? 0 : -1;
    if (at < 0) {
      node.insertBefore(wanted, rest[0] ?? null);
    } else {
      drop(at);
      current = update(rest.shift(), wanted) && current;
    }
  }
  drop(rest.length);
  return current;
}

async function refresh() {
  const address = new URL(location);
  address.searchParams.delete("secret"); // or every refresh would read the secret, and add an audit entry
  const response = await fetch(address, { redirect: "error", signal: AbortSignal.timeout(30_000) });
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  document.body.dataset.refresh = fresh.body.dataset.refresh;
  const parts = [...document.querySelectorAll("[data-live]")];
  const updated = parts.map((part) => fresh.getElementById(part.id) && update(part, fresh.getElementById(part.id)));
  enhance(); // from console.js
  return updated.every(Boolean) && parts.length === fresh.querySelectorAll("[data-live]").length;
}

let timer, reading;

async function keepFresh() {
  if (reading || document.hidden) return;
  clearTimeout(timer);
  reading = true;
  const state = await refresh().then((current) => (current ? "current" : "outdated"), () => "stale");
  reading = false;
  for (const id of ["outdated", "stale"]) document.getElementById(id).hidden = id !== state;
  schedule();
}

function schedule() {
  const seconds = Number(document.body.dataset.refresh);
  if (seconds) timer = setTimeout(keepFresh, seconds * 1000);
}

if (Number(document.body.dataset.refresh)) {
  document.addEventListener("visibilitychange", keepFresh);
  schedule();
}
