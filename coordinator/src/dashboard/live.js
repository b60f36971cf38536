// Keeps a page up to date by fetching it again, and changing only what differs. Whatever a user is
// doing stays as it is: typing, the focus, scrolling, what is folded, and a selection of text that
// is still true.
"use strict";

const LIVE_MS = 3000;
const SETTLED_MS = 60000;
const PATIENCE_MS = 10000;
/** Longer than the slowest double click. */
const DOUBLE_CLICK_MS = 1000;

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName} ${node.id || node.getAttribute("data-key") || ""}` : node.nodeName;
}

/** Moving such a node would lose the focus or the selection. @param {Node} node */
function isInUse(node) {
  const selection = getSelection();
  const isSelected = !!selection && !selection.isCollapsed && selection.containsNode(node, true);
  return isSelected || node.contains(document.activeElement);
}

/** @param {Node} node @param {Node | null} sibling */
function isLaterSibling(node, sibling) {
  if (!sibling || sibling.parentNode !== node.parentNode) return false;
  return !!(sibling.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING);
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
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  // The coordinator knows a form that is posted twice by this value.
  if (shown.matches("input[name=once]")) return;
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
    if (child === next || (isLaterSibling(child, next) && isInUse(child))) next = child.nextSibling;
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
  // An address such as /jobs/last will mean another job, and the buttons must stay this one's.
  if (main?.dataset.address) history.replaceState(null, "", main.dataset.address + location.hash);
  while (main?.matches("[data-live], [data-settled]") && notice) {
    const isLive = main.hasAttribute("data-live") || notice.textContent;
    await new Promise((wake) => setTimeout(wake, isLive ? LIVE_MS : SETTLED_MS));
    if (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    const trouble = await refresh(main).catch(() => "The coordinator does not answer.");
    const text = trouble && `${trouble} This is how things stood at ${clock?.textContent}.`;
    if (notice.textContent !== text) notice.textContent = text;
  }
}

/** A double click's second half may land on the next page, where another button has that place. */
function ignoreSecondClicks() {
  document.addEventListener("submit", ({ target }) => {
    if (target instanceof Element && target.matches(".action")) sessionStorage.setItem("acted", String(Date.now()));
  });
  document.addEventListener("click", (click) => {
    const isOnAction = click.target instanceof Element && click.target.closest(".action");
    const isSoon = Math.abs(Date.now() - Number(sessionStorage.getItem("acted"))) < DOUBLE_CLICK_MS;
    // The keyboard's clicks have a count of 0.
    if (isOnAction && isSoon && click.detail > 0) click.preventDefault();
  });
}

// A page that the back button brings out of the browser's memory is old, and its forms are used up.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
ignoreSecondClicks();
void keepCurrent();
