// The view lives in the address, so that it survives a reload and a link to it can be shared.

import { element } from "./dom.js";

/**
 * @typedef {object} View
 * @property {string} search
 * @property {string} after the name after which the page of groups starts
 * @property {string} set the set whose shards are listed
 * @property {string} group the group whose queue and history are shown
 * @property {string} at the time that is singled out in that history
 * @property {string} utc not empty if times are shown in UTC
 */

/** @returns {View} */
export function view() {
  const parameters = new URLSearchParams(location.search);
  const get = (/** @type {string} */ name) => parameters.get(name) ?? "";
  return {
    search: get("search"),
    after: get("after"),
    set: get("set"),
    group: get("group"),
    at: get("at"),
    utc: get("utc"),
  };
}

/** @param {Partial<View>} changes */
export function addressOf(changes) {
  const parameters = new URLSearchParams(Object.entries({ ...view(), ...changes }).filter(([, value]) => value));
  return `${location.pathname}${parameters.size > 0 ? "?" : ""}${parameters}`;
}

/**
 * A link to another view.
 * @param {Partial<View>} changes
 * @param {(Node | string)[]} children
 */
export function link(changes, ...children) {
  const made = element("a", "", ...children);
  made.setAttribute("href", addressOf(changes));
  return made;
}

/**
 * The starts of the pages before this one. A link that was pasted has none, so its previous page is the first.
 * @returns {string[]}
 */
export const earlierPages = () => (view().after ? (history.state?.earlierPages ?? [""]) : []);

/**
 * Changes the view. Typing replaces it, so that Back does not undo one letter at a time.
 * @param {string} address
 */
export function go(address, { replace = false, pages = earlierPages() } = {}) {
  history[replace ? "replaceState" : "pushState"]({ earlierPages: pages }, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}
