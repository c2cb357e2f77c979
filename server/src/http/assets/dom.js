// Builds and updates the page. Users' text reaches it only through text nodes and attribute values.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * Users' text on one line. What does not fit is in the tooltip.
 * @param {string} text
 */
export function clipped(text, className = "") {
  return Object.assign(element("bdi", `clipped ${className}`, text), { title: text });
}

/** @param {{id: string}} candidate */
export const label = ({ id }, className = "") => clipped(id || "(no id)", className);

/**
 * @param {string} text
 * @param {string} tone
 */
export function pill(text, tone) {
  const made = element("span", "pill", text);
  made.dataset.tone = tone;
  return made;
}

/**
 * Gives a row the identity by which `patch` finds it again.
 * @param {string} key
 * @param {HTMLElement} row
 */
export function keyed(key, row) {
  row.dataset.key = key;
  return row;
}

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof HTMLElement ? (node.dataset.key ?? "") : ""}`;

/**
 * Changes only what differs, so that focus and selected text survive a refresh, also when rows come and go.
 * @param {Node} parent
 * @param {(Node | string)[]} children
 */
export function patch(parent, children) {
  const wanted = children.map((child) => (typeof child === "string" ? new Text(child) : child));
  const identities = new Set(wanted.map(identity));
  [...parent.childNodes].filter((node) => !identities.has(identity(node))).forEach((node) => node.remove());
  wanted.forEach((node, index) => {
    const present = parent.childNodes[index];
    if (!present || identity(present) !== identity(node)) {
      parent.insertBefore(node, present ?? null);
    } else if (present instanceof HTMLElement && node instanceof HTMLElement) {
      copyAttributes(node, present);
      patch(present, [...node.childNodes]);
    } else if (present.nodeValue !== node.nodeValue) {
      present.nodeValue = node.nodeValue;
    }
  });
  [...parent.childNodes].slice(wanted.length).forEach((extra) => extra.remove());
}

/**
 * @param {HTMLElement} from
 * @param {HTMLElement} to
 */
function copyAttributes(from, to) {
  to.getAttributeNames().forEach((name) => from.hasAttribute(name) || to.removeAttribute(name));
  for (const { name, value } of from.attributes) {
    // The page's security policy allows styles to be set only through their properties.
    if (name === "style") to.style.cssText = value;
    else if (to.getAttribute(name) !== value) to.setAttribute(name, value);
  }
}

/**
 * Fills an element, and hides it while it has nothing to show.
 * @param {string} id
 * @param {(Node | string)[]} children
 */
export function show(id, children, container = id) {
  patch(byId(id), children);
  byId(container).hidden = children.length === 0;
}
