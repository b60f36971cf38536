// Keeps a page up to date by fetching it again, and changing only what differs. Whatever a user is
// doing stays as it is: typing, the focus, a selection, scrolling, and what is folded.
"use strict";

const EVERY_MS = 3000;
const PATIENCE_MS = 10000;

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName} ${node.id || node.getAttribute("data-key") || ""}` : node.nodeName;
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return !!selection && !selection.isCollapsed && selection.containsNode(node, true);
}

/** Moving such a node would lose the focus or the selection. @param {Node} node */
function isInUse(node) {
  return node.contains(document.activeElement) || isSelected(node);
}

/** @param {Element} shown @param {Element} fresh */
function updateAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

/** @param {Node} shown @param {Node} fresh */
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (!isSelected(shown)) shown.nodeValue = fresh.nodeValue;
    return;
  }
  updateAttributes(shown, fresh);
  /** @type {Map<string, ChildNode[]>} */
  const unmatched = new Map();
  for (const child of shown.childNodes) {
    unmatched.set(keyOf(child), [...(unmatched.get(keyOf(child)) ?? []), child]);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const match = unmatched.get(keyOf(child))?.shift();
    if (match) update(match, child);
    return match ?? child;
  });
  [...unmatched.values()].flat().forEach((child) => child.remove());
  let next = shown.firstChild;
  for (const child of wanted) {
    // The others go around one that is in use.
    if (child === next || (child.parentNode === shown && isInUse(child))) next = child.nextSibling;
    else shown.insertBefore(child, next);
  }
}

/** Gives what keeps the page from being current, or nothing. @param {Element} main */
async function refresh(main) {
  const options = { headers: { accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE_MS) };
  const answer = await fetch(location.origin + location.pathname + location.search, options);
  if (answer.status === 401 || answer.status === 403) return "You are signed out. Reload the page to sign in.";
  if (answer.status === 404) return "What this page shows has been removed.";
  if (!answer.ok) return `The coordinator answers with error ${answer.status}.`;
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  for (const shown of [main, document.getElementById("clock")]) {
    const fresh = shown && page.getElementById(shown.id);
    if (fresh) update(shown, fresh);
  }
  document.title = page.title;
  return "";
}

async function keepCurrent() {
  const [main, notice, clock] = ["content", "connection", "clock"].map((id) => document.getElementById(id));
  while (main?.hasAttribute("data-live") && notice) {
    await new Promise((wake) => setTimeout(wake, EVERY_MS));
    if (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    const trouble = await refresh(main).catch(() => "The coordinator does not answer.");
    const text = trouble && `${trouble} This is how things stood at ${clock?.textContent}.`;
    if (notice.textContent !== text) notice.textContent = text;
  }
}

void keepCurrent();
