// Users' text reaches the page only through text nodes.

/**
 * @typedef {{id: string, handle: string | null, token: string, priority: number, value: string,
 *   stopping: string | null}} Participant
 * @typedef {{name: string, leader: Participant, candidates: number, ledForMs: number}} Group
 * @typedef {{group: string, id: string, token: string, beganMsAgo: number | null, endedMsAgo: number | null,
 *   reason: string | null}} Term
 * @typedef {{groups: Group[], continuesAfter: string | null}} Page
 * @typedef {{kind: string, clusterId: string | null, trouble: string | null, marginMs: number | null}} Store
 * @typedef {{store: Store, counts: Record<string, number>, page: Page | null, terms: Term[]}} State
 */

const REFRESH_MS = 1000;
const PATIENCE_MS = 5000;

/** @type {Record<string, string>} */
const TONES = {
  leading: "good",
  expired: "bad",
  removed: "bad",
  refused: "bad",
  evicted: "warn",
  transferred: "steered",
  preempted: "steered",
  rebalanced: "steered",
};

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const search = /** @type {HTMLInputElement} */ (byId("search"));

/** The name after which each page up to the present one starts. */
let pageStarts = [""];
/** @type {string | null} */
let nextStart = null;
/** @type {string | null} */
let openGroup = null;
/** @type {Date | null} */
let freshAt = null;
let round = new AbortController();

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * Changes only what differs, so that focus and selected text survive a refresh.
 * @param {Node} parent
 * @param {Node[]} wanted
 */
function patch(parent, wanted) {
  [...parent.childNodes].slice(wanted.length).forEach((extra) => extra.remove());
  wanted.forEach((node, index) => {
    const present = parent.childNodes[index];
    if (!present) parent.appendChild(node);
    else if (!present.cloneNode().isEqualNode(node.cloneNode())) present.replaceWith(node);
    else patch(present, [...node.childNodes]);
  });
}

/** @param {number} ms */
function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (seconds < 1) return `${Math.round(ms)} ms`;
  if (minutes < 1) return `${seconds} s`;
  if (hours < 1) return `${minutes} min`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}

/** @param {{id: string}} candidate */
const label = ({ id }) => element("bdi", "", id || "(no id)");

/** @param {Participant} leader */
function stoppingPill({ stopping }) {
  if (stopping === null) return [];
  const pill = element("span", "pill", "being waited for");
  pill.dataset.tone = "warn";
  return [pill, element("div", "faint", `to stop (${stopping})`)];
}

/** @param {Group} group */
function groupRow({ name, leader, candidates, ledForMs }) {
  const toggle = element("button", "", element("bdi", "", name));
  toggle.ariaExpanded = String(name === openGroup);
  const row = element(
    "tr",
    "group",
    element("td", "", toggle),
    element(
      "td",
      "",
      element("div", "leader", label(leader)),
      ...stoppingPill(leader),
      element("div", "faint", leader.value),
    ),
    element("td", "number", leader.handle ? leader.token : "foreign"),
    element("td", "number", duration(ledForMs)),
    element("td", "number", (candidates - 1).toLocaleString()),
  );
  row.dataset.group = name;
  return row;
}

/**
 * @param {Group} group
 * @param {Participant[]} queue
 */
function queueRow(group, queue) {
  const places = queue.map((candidate) => {
    const priority = candidate.priority ? `priority ${candidate.priority}` : "";
    const facts = [priority, candidate.value, candidate.handle ?? "foreign"].filter(Boolean);
    return element("li", "", label(candidate), ...facts.map((fact) => element("bdi", "faint", fact)));
  });
  const hidden = group.candidates - queue.length;
  const cell = element("td", "", element("ol", "", ...places));
  if (hidden > 0) cell.append(element("p", "faint", `and ${hidden.toLocaleString()} more`));
  cell.setAttribute("colspan", "5");
  return element("tr", "queue", cell);
}

/**
 * @param {Page} page
 * @param {Participant[]} queue
 */
function showGroups({ groups, continuesAfter }, queue) {
  const rows = groups.flatMap((group) =>
    group.name === openGroup ? [groupRow(group), queueRow(group, queue)] : [groupRow(group)],
  );
  patch(byId("groups"), rows);
  byId("no-groups").hidden = groups.length > 0;
  byId("no-groups").textContent = search.value.trim()
    ? "No group matches."
    : "No group has a candidate yet. Start one with: tenure campaign billing";
  nextStart = continuesAfter;
  byId("pages").hidden = nextStart === null && pageStarts.length === 1;
  byId("previous").toggleAttribute("disabled", pageStarts.length === 1);
  byId("next").toggleAttribute("disabled", nextStart === null);
}

/** @param {Term[]} terms */
function showTerms(terms) {
  const span = Math.max(1, ...terms.map((term) => term.beganMsAgo ?? term.endedMsAgo ?? 0));
  const items = terms.map((term) => {
    const ended = term.endedMsAgo ?? 0;
    const length = (term.beganMsAgo ?? span) - ended;
    const bar = element("div", "bar");
    bar.style.width = `${(100 * length) / span}%`;
    bar.style.marginRight = `${(100 * ended) / span}%`;
    const facts = [
      `token ${term.token}`,
      term.beganMsAgo === null ? "" : `for ${duration(length)}`,
      term.endedMsAgo === null ? "" : `until ${duration(ended)} ago`,
    ];
    const outcome = term.reason ?? "leading";
    const item = element(
      "li",
      "",
      element("span", "who", element("strong", "", element("bdi", "", term.group)), label(term)),
      element("span", "pill", outcome),
      element("span", "faint", facts.filter(Boolean).join(" · ")),
      element("div", "track", bar),
    );
    item.dataset.tone = TONES[outcome] ?? "";
    return item;
  });
  patch(byId("terms"), items);
  byId("no-terms").hidden = terms.length > 0;
  byId("span").textContent = terms.length > 0 ? `the last ${duration(span)}` : "";
}

/** @param {State} state */
function showCounts({ store, counts }) {
  const kind = store.kind === "zookeeper" ? "ZooKeeper" : "Embedded store";
  byId("cluster").textContent = store.clusterId ? `${kind} · cluster ${store.clusterId}` : kind;
  for (const [name, count] of Object.entries(counts)) byId(`count-${name}`).textContent = count.toLocaleString();
  byId("count-leaderless").dataset.tone = counts.leaderless ? "warn" : "";
  byId("margin").textContent = store.marginMs === null ? "∞" : `${(store.marginMs / 1000).toFixed(1)} s`;
}

/**
 * @param {string} health
 * @param {string | null} trouble why the page may be out of date
 */
function showHealth(health, trouble) {
  byId("health").textContent = health;
  byId("health").dataset.tone = trouble ? "bad" : "good";
  document.title = trouble ? `${health} · Tenure` : "Tenure";
  document.body.classList.toggle("is-stale", trouble !== null);
  const age = freshAt ? `Stale data, from ${freshAt.toLocaleTimeString()}` : "No data";
  byId("stale").hidden = trouble === null;
  patch(byId("stale"), [new Text(`${age}: ${trouble}.`)]);
}

/**
 * @param {string} path
 * @param {Record<string, string>} parameters
 * @param {AbortSignal} signal
 */
async function load(path, parameters, signal) {
  // Built from the origin, since a page's own address may carry credentials, which fetch refuses.
  const url = new URL(`${path}?${new URLSearchParams(parameters)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]) });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

async function refresh() {
  round.abort();
  round = new AbortController();
  const { signal } = round;
  try {
    /** @type {[State, Participant[]]} */
    const [state, queue] = await Promise.all([
      load("api/state", { search: search.value.trim(), after: pageStarts.at(-1) ?? "" }, signal),
      openGroup === null ? [] : load("api/queue", { group: openGroup }, signal).catch(() => []),
    ]);
    signal.throwIfAborted();
    showCounts(state);
    showTerms([]);
    if (state.page) {
      showGroups(state.page, queue);
      freshAt = new Date();
    }
    const trouble = state.store.trouble ?? (state.page ? null : "the store does not answer");
    showHealth(trouble ? "Not serving" : "Serving", trouble);
    document.body.classList.remove("is-silent");
  } catch (error) {
    if (signal.aborted) return;
    showHealth("Unreachable", `the broker does not answer (${error instanceof Error ? error.message : error})`);
    document.body.classList.add("is-silent");
  }
  setTimeout(() => signal.aborted || refresh(), REFRESH_MS);
}

/** @param {string[]} starts */
function turnTo(starts) {
  pageStarts = starts;
  nextStart = null;
  refresh();
}

search.addEventListener("input", () => turnTo([""]));
byId("next").addEventListener("click", () => nextStart !== null && turnTo([...pageStarts, nextStart]));
byId("previous").addEventListener("click", () => pageStarts.length > 1 && turnTo(pageStarts.slice(0, -1)));
byId("groups").addEventListener("click", ({ target }) => {
  const name = target instanceof Element && target.closest("tr")?.dataset.group;
  if (!name || getSelection()?.toString()) return;
  openGroup = name === openGroup ? null : name;
  // Set here too, so that the refresh finds the button unchanged and it keeps the focus.
  target
    .closest("tr")
    ?.querySelector("button")
    ?.setAttribute("aria-expanded", String(openGroup !== null));
  refresh();
});
// A hidden tab's timers are slowed down, so what it shows on return may be old.
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
