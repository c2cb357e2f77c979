// The list of groups and sets, and the lists beside it.

import { addressOf, earlierPages, go, link, view } from "./address.js";
import { byId, clipped, element, keyed, label, patch, pill, show } from "./dom.js";
import { clock, duration, zone } from "./times.js";

/** @import { Alarm, Caller, Group, Leaderless, Page, Participant, SetSummary } from "./api.js" */

/** @type {Record<string, string>} */
const CAUSES = {
  expired: "its leader's lease ran out",
  removed: "its leader's node was removed",
  refused: "its leader was refused",
  "broker-lost": "its leader was lost with its broker",
  "successor-lost": "its next candidate died without leading",
  stalled: "the head of its queue does not lead",
};

/** @type {string | null} */
let nextStart = null;

/** @param {Alarm} alarm */
export const describeAlarm = ({ since, cause }) => `since ${clock(since)} ${zone()}: ${CAUSES[cause] ?? cause}`;

/** @param {Participant} candidate */
export function marks({ stopping, drained }) {
  return [
    ...(drained ? [pill("drained", "steered")] : []),
    ...(stopping === null ? [] : [pill("being waited for", "warn"), element("div", "faint", `to stop (${stopping})`)]),
  ];
}

/** @param {string} name */
function groupLink(name) {
  const made = link({ group: name }, clipped(name));
  if (name === view().group) made.ariaCurrent = "true";
  return made;
}

/** @param {Group} group */
function groupRow({ name, leader, candidates, ledForMs }) {
  const value = leader.value ? [clipped(leader.value, "faint")] : [];
  return element(
    "tr",
    "group",
    element("td", "", groupLink(name)),
    element("td", "", label(leader, "leader"), ...marks(leader), ...value),
    element("td", "number", leader.handle ? leader.token : "foreign"),
    element("td", "number", duration(ledForMs)),
    element("td", "number", (candidates - 1).toLocaleString()),
  );
}

/** @param {SetSummary} set */
const setFacts = ({ led, count, slots }) =>
  `${led.toLocaleString()} of ${count.toLocaleString()} ${slots ? "slots held" : "shards led"}`;

/**
 * @param {Group} group
 * @param {SetSummary} set
 */
function setRow({ name, candidates }, set) {
  const shares = set.shares.map((share) =>
    element("span", "share", label(share, "leader"), element("span", "faint", share.led.toLocaleString())),
  );
  const others = candidates - shares.length;
  const rest = others > 0 ? [element("span", "faint", `and ${others.toLocaleString()} more`)] : [];
  const cell = element("td", "shares", element("div", "", ...shares, ...rest));
  cell.setAttribute("colspan", "4");
  const title = link({ set: name, search: "", after: "" }, clipped(name));
  return element("tr", "group set", element("td", "", title, element("div", "faint", setFacts(set))), cell);
}

/**
 * Why the list is empty.
 * @param {Caller} caller
 */
function emptiness({ name, prefixes }) {
  const { search, set, after } = view();
  const text = search.trim();
  if (prefixes.length === 0) return [`The caller “${name}” has no right to observe any group.`];
  const limit = prefixes.includes("") ? "" : ` You may see only names that start with ${prefixes.join(" or ")}.`;
  if (after) return ["There are no further groups."];
  if (text)
    return [`No group with a candidate matches.${limit} `, link({ group: text }, `Show the history of “${text}”`)];
  if (set) return ["Nobody stands for this set."];
  if (limit) return [`No group that you may see has a candidate.${limit}`];
  const isSecure = location.protocol === "https:";
  const broker = `${location.hostname}:${location.port || (isSecure ? 443 : 80)}${isSecure ? " --tls" : ""}`;
  return [
    "No group has a candidate. Start one with: ",
    element("code", "", `tenure campaign billing --broker ${broker}`),
  ];
}

/**
 * @param {Page} page
 * @param {Caller} caller
 */
export function showGroups({ groups, continuesAfter }, caller) {
  const row = (/** @type {Group} */ group) => keyed(group.name, group.set ? setRow(group, group.set) : groupRow(group));
  patch(byId("groups"), groups.map(row));
  show("no-groups", groups.length > 0 || continuesAfter !== null ? [] : emptiness(caller));
  nextStart = continuesAfter;
  byId("pages").hidden = nextStart === null && !view().after;
  // A button that is really disabled would lose the focus.
  byId("previous").ariaDisabled = String(!view().after);
  byId("next").ariaDisabled = String(nextStart === null);
}

/** @param {Group | null} group */
export function showMembers(group) {
  const { set } = group ?? {};
  const members = (set?.shares ?? []).map((share) =>
    element("li", "", label(share), element("span", "", share.led.toLocaleString())),
  );
  const others = (group?.candidates ?? 0) - members.length;
  if (others > 0) members.push(element("li", "faint", `and ${others.toLocaleString()} more`));
  show("members", members, "members-panel");
  patch(byId("set-facts"), [set ? setFacts(set) : ""]);
}

/** @param {Leaderless} leaderless */
export function showLeaderless({ groups, hasMore }) {
  const rows = groups.map(({ name, alarm }) =>
    keyed(
      name,
      element("li", "", groupLink(name), pill(alarm.cause, "bad"), element("span", "faint", describeAlarm(alarm))),
    ),
  );
  if (hasMore) rows.push(element("li", "faint", "and more, which tenure history --leaderless lists"));
  show("leaderless", rows, "leaderless-panel");
}

/** @param {string[]} hosts */
export function showDrains(hosts) {
  const rows = hosts.map((host) => keyed(host, element("li", "", clipped(host), pill("drained", "steered"))));
  show("drains", rows, "drains-panel");
}

byId("next").addEventListener("click", () => {
  const after = nextStart;
  nextStart = null;
  if (after !== null) go(addressOf({ after }), { pages: [...earlierPages(), view().after] });
});
byId("previous").addEventListener("click", () => {
  const pages = earlierPages();
  if (pages.length > 0) go(addressOf({ after: pages.at(-1) }), { pages: pages.slice(0, -1) });
});
