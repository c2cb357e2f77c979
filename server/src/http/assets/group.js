// The chosen group: its queue, and its history as a timeline.

import { addressOf, go, view } from "./address.js";
import { explain, Refusal } from "./api.js";
import { byId, clipped, element, inputById, keyed, label, patch, show } from "./dom.js";
import { describeAlarm, marks } from "./groups.js";
import { clock, duration, stamp, zone } from "./times.js";

/** @import { Chronicle, Participant, Term } from "./api.js" */
/** @typedef {{from: number, until: number | null, term: Term | null}} Span a term, or the time between two */

const QUEUE_SHOWN = 100;

/** @type {Record<string, string>} */
const TONES = {
  leading: "good",
  expired: "bad",
  removed: "bad",
  refused: "bad",
  "broker-lost": "bad",
  evicted: "warn",
  transferred: "steered",
  preempted: "steered",
  rebalanced: "steered",
  drained: "steered",
};

/** @param {Span} span */
const toneOf = ({ term }) => (term ? (TONES[term.reason ?? "leading"] ?? "") : "warn");

/** @param {Term[]} terms */
function spansOf(terms) {
  return terms.flatMap((term, index) => {
    const next = terms[index + 1]?.began ?? null;
    /** @type {Span[]} */
    const spans = [{ from: term.began, until: term.ended, term }];
    if (term.ended !== null && term.ended !== next) spans.push({ from: term.ended, until: next, term: null });
    return spans;
  });
}

/**
 * @param {Span} span
 * @param {number} now
 */
function spanRow({ from, until, term }, now) {
  const [start, end] = [from, until ?? from].map((time) => stamp(time).replace("T", " "));
  const isSameDay = start.slice(0, 10) === end.slice(0, 10);
  const times = element(
    "span",
    "faint",
    element("time", "", `${term?.beganEarlier ? "before " : ""}${start}`),
    " – ",
    element(
      "time",
      "",
      until === null ? "now" : `${term?.endedEarlier ? "before " : ""}${end.slice(isSameDay ? 11 : 0)}`,
    ),
  );
  const length = duration((until ?? now) - from);
  if (!term) return element("li", "gap", element("span", "", `No leader for ${length}`), times);
  const facts = element("span", "faint", `${length} · ${term.token === null ? "foreign" : `token ${term.token}`}`);
  return element("li", "term", label(term), element("span", "pill", term.reason ?? "leading"), times, facts);
}

/**
 * All spans side by side, each as wide as it was long.
 * @param {Span[]} spans
 * @param {number} now
 */
function overview(spans, now) {
  if (spans.length === 0) return [];
  const bars = spans.map((span) => {
    const bar = element("div", span.term ? "bar" : "bar gap");
    bar.style.flexGrow = String(Math.max(1, (span.until ?? now) - span.from));
    bar.dataset.tone = toneOf(span);
    bar.title = `${span.term ? span.term.id : "No leader"}, from ${clock(span.from)}`;
    return bar;
  });
  const ends = [spans[0].from, now].map((time) => element("span", "", clock(time)));
  return [element("div", "track", ...bars), element("div", "axis faint", ...ends)];
}

/** @param {Chronicle} chronicle */
function showHistory({ terms, now }) {
  const spans = spansOf(terms);
  const at = Date.parse(view().at);
  const chosen = spans.find(({ from, until }) => from <= at && at < (until ?? now));
  const rows = spans.map((span) => {
    const row = keyed(`${span.from} ${span.term?.token}`, spanRow(span, now));
    row.dataset.tone = toneOf(span);
    if (span === chosen) row.ariaCurrent = "time";
    return row;
  });
  patch(byId("terms"), rows.reverse());
  show("overview", overview(spans, now));
  show("no-terms", terms.length > 0 ? [] : ["No term of this group is recorded."]);
  const leader = chosen?.term ? [element("bdi", "", chosen.term.id || "(no id)"), " led"] : ["Nobody led"];
  const answer = chosen ? leader : ["Nothing is recorded of who led"];
  patch(byId("answer"), Number.isNaN(at) ? [] : [...answer, ` at ${clock(at)}.`]);
}

/** @param {Participant[]} queue */
function showQueue(queue) {
  const places = queue.map((candidate) => {
    const priority = candidate.priority ? `priority ${candidate.priority}` : "";
    const facts = [priority, candidate.value, candidate.handle ?? "foreign"].filter(Boolean);
    const parts = [label(candidate), ...marks(candidate), ...facts.map((fact) => clipped(fact, "faint"))];
    return element("li", "", element("div", "", ...parts));
  });
  show("queue", places);
  const rest = queue.length < QUEUE_SHOWN ? [] : [`Only the first ${QUEUE_SHOWN} are shown.`];
  show("queue-rest", queue.length === 0 ? ["Nobody stands for this group."] : rest);
}

/**
 * @param {string} text
 * @param {string} tone
 */
function notice(text, tone) {
  const made = element("p", "notice", text);
  made.dataset.tone = tone;
  return made;
}

/**
 * What could not be loaded stays as it was, under a notice that says why, unless the visitor may no longer see it.
 * @param {PromiseSettledResult<Participant[]>} queue
 * @param {PromiseSettledResult<Chronicle>} chronicle
 */
export function showGroup(queue, chronicle) {
  const failures = [queue, chronicle].flatMap((it) => (it.status === "rejected" ? [explain(it.reason)] : []));
  const notices = [...new Set(failures)].map((why) => notice(`Not loaded: ${why}.`, "bad"));
  if (queue.status === "rejected" && queue.reason instanceof Refusal && queue.reason.status === 403) clear();
  if (queue.status === "fulfilled") showQueue(queue.value);
  if (chronicle.status === "fulfilled") {
    const { alarm, dropped } = chronicle.value;
    showHistory(chronicle.value);
    if (alarm) notices.push(notice(`Without a leader ${describeAlarm(alarm)}.`, "bad"));
    const times = dropped?.map(clock).join(" and ");
    if (times)
      notices.push(notice(`Terms may be missing: an overloaded broker dropped some between ${times}.`, "warn"));
  }
  patch(byId("group-notices"), notices);
}

function clear() {
  ["group-notices", "terms", "answer"].forEach((id) => patch(byId(id), []));
  ["queue", "queue-rest", "overview", "no-terms"].forEach((id) => show(id, []));
}

/** Shows what the address alone says, and nothing of another group's. */
export function frameGroup() {
  const { group, at, utc } = view();
  if (byId("group-title").textContent !== group) {
    patch(byId("group-title"), [element("bdi", "", group)]);
    clear();
  }
  byId("group-panel").hidden = !group;
  byId("choose").hidden = Boolean(group);
  byId("close").setAttribute("href", addressOf({ group: "", at: "" }));
  byId("zone").textContent = zone();
  inputById("utc").checked = Boolean(utc);
  const time = Date.parse(at);
  if (document.activeElement !== byId("at")) inputById("at").value = Number.isNaN(time) ? "" : stamp(time).slice(0, 19);
}

// The address has the time in UTC, so that a link means the same in every zone.
byId("at").addEventListener("input", () => {
  const time = new Date(`${inputById("at").value}${view().utc ? "Z" : ""}`);
  go(addressOf({ at: inputById("at").value ? (time.toJSON() ?? "") : "" }), { replace: true });
});
byId("utc").addEventListener("change", () =>
  go(addressOf({ utc: inputById("utc").checked ? "1" : "" }), { replace: true }),
);
