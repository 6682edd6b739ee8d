// Swaps in the parts of the page that change, so that typing, scrolling and selecting go on.
"use strict";

const PAUSE_MS = 3000;
const PATIENCE_MS = 20000;

function swap(old, fresh) {
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(old, true)) return;
  const focused = old.contains(document.activeElement) && document.activeElement.href;
  old.replaceChildren(...fresh.childNodes);
  [...old.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  // Not `location.href`: fetch refuses a URL with a password in it.
  const url = location.origin + location.pathname + location.search;
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("resources")) throw new Error("this is not the status page");
  for (const old of document.querySelectorAll("[data-live]")) swap(old, page.getElementById(old.id));
}

async function keepFresh() {
  if (!document.hidden) {
    document.getElementById("lost").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepFresh, PAUSE_MS);
}

setTimeout(keepFresh, PAUSE_MS);
