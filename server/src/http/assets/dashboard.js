// Asks the broker once a second, and shows the view that the address names.

import { demandToken, isSigningIn, showCaller, startAccount } from "./account.js";
import { addressOf, go, view } from "./address.js";
import { explain, load, Refusal } from "./api.js";
import { byId, element, inputById, patch, show } from "./dom.js";
import { frameGroup, showGroup } from "./group.js";
import { showDrains, showGroups, showLeaderless, showMembers } from "./groups.js";
import { clock } from "./times.js";

/** @import { State } from "./api.js" */

const REFRESH_MS = 1000;
/** @type {Record<string, string>} */
const STORES = { zookeeper: "ZooKeeper", postgres: "PostgreSQL", embedded: "Embedded store" };

const search = inputById("search");
const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** @type {number | null} */
let freshAt = null;
let round = new AbortController();

/** @param {State} state */
function showState({ store, counts, caller, page, set, leaderless, drains }) {
  const kind = STORES[store.kind] ?? store.kind;
  patch(byId("cluster"), [store.clusterId ? `${kind} · cluster ${store.clusterId}` : kind]);
  for (const [name, count] of Object.entries(counts)) patch(byId(`count-${name}`), [count.toLocaleString()]);
  byId("count-leaderless").dataset.tone = counts.leaderless ? "bad" : "";
  byId("margin").textContent = store.marginMs === null ? "∞" : `${(store.marginMs / 1000).toFixed(1)} s`;
  showCaller(caller);
  if (page) {
    showGroups(page, caller);
    showMembers(set);
    showDrains(drains ?? []);
    freshAt = Date.now();
  }
  if (leaderless) showLeaderless(leaderless);
  const trouble = store.trouble ?? (page ? null : "the store does not answer");
  showHealth(trouble ? "Not serving" : "Serving", trouble);
}

/**
 * @param {string} health
 * @param {string | null} trouble why the page may be out of date
 */
function showHealth(health, trouble) {
  byId("health").textContent = health;
  byId("health").dataset.tone = trouble ? "bad" : "good";
  document.title = [trouble && health, view().group || view().set, "Tenure"].filter(Boolean).join(" · ");
  document.body.classList.toggle("is-stale", trouble !== null);
  const age = freshAt ? `Stale data, from ${clock(freshAt)}` : "No data";
  show("stale", trouble === null ? [] : [`${age}: ${trouble}.`]);
  main.hidden = false;
}

async function refresh() {
  round.abort();
  round = new AbortController();
  const { signal } = round;
  const { search, after, set, group } = view();
  if (isSigningIn()) return;
  const details = group
    ? Promise.allSettled([load("api/queue", { group }, [signal]), load("api/history", { group }, [signal])])
    : null;
  try {
    const state = await load("api/state", { search: search.trim(), after, set }, [signal]);
    const settled = await details;
    if (signal.aborted || isSigningIn()) return;
    showState(state);
    if (settled) showGroup(...settled);
  } catch (error) {
    if (signal.aborted || isSigningIn()) return;
    if (error instanceof Refusal && error.status === 401) {
      Object.assign(byId("health"), { textContent: "Signed out" }).dataset.tone = "";
      return demandToken(error.message);
    }
    showHealth(error instanceof Refusal ? "Refused" : "Unreachable", explain(error));
  }
  setTimeout(() => signal.aborted || refresh(), REFRESH_MS);
}

function followAddress() {
  const { set } = view();
  search.value = view().search;
  patch(byId("groups-title"), set ? ["Set ", element("bdi", "", set)] : ["Groups"]);
  byId("all-groups").hidden = !set;
  byId("all-groups").setAttribute("href", addressOf({ set: "", search: "", after: "" }));
  frameGroup();
  refresh();
}

/**
 * Follows a link without a reload, and takes the focus to what it has opened, or back from what it has closed.
 * @param {MouseEvent} event
 */
function followLink(event) {
  const address = event.target instanceof Element && event.target.closest("a")?.getAttribute("href");
  if (!address || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const [before, opener] = [view(), main.querySelector("a[aria-current]")];
  go(address);
  if (view().set !== before.set) byId("groups-title").focus();
  else if (view().group) byId("group-title").focus();
  else (opener instanceof HTMLElement ? opener : search).focus();
}

search.addEventListener("input", () => go(addressOf({ search: search.value, after: "" }), { replace: true }));
main.addEventListener("click", followLink);
addEventListener("popstate", followAddress);
// A hidden tab's timers are slowed down, so what it shows on return may be old.
document.addEventListener("visibilitychange", () => document.hidden || refresh());
startAccount(refresh);
followAddress();
