// Who is signed in, and the form for signing in.

import { explain, hasToken, load, setToken } from "./api.js";
import { byId, inputById, patch } from "./dom.js";

const form = byId("sign-in");
const field = inputById("token");

export const isSigningIn = () => !form.hidden;

/** @param {import("./api.js").Caller} caller */
export function showCaller({ name, takesTokens }) {
  const isAnonymous = name === "anonymous";
  byId("account").hidden = isAnonymous && !takesTokens;
  patch(byId("caller"), [isAnonymous ? "Not signed in" : `Signed in as ${name}`]);
  byId("switch").hidden = !takesTokens;
  patch(byId("switch"), [hasToken() ? "Sign out" : "Sign in"]);
}

/**
 * Shows the form in place of the page.
 * @param {string} message
 * @param {boolean} canCancel
 */
function ask(message, canCancel) {
  byId("refusal").textContent = message;
  byId("cancel").hidden = !canCancel;
  byId("account").hidden = byId("stale").hidden = true;
  document.querySelector("main")?.setAttribute("hidden", "");
  form.hidden = false;
  field.focus();
}

/**
 * The broker does not know this visitor, or does not any longer.
 * @param {string} why
 */
export function demandToken(why) {
  const message = hasToken()
    ? `You have been signed out: ${why}. It may have been replaced.`
    : `Please sign in: ${why}.`;
  ask(message, false);
  setToken(null);
}

/** @param {() => void} onChange called when the form has closed */
export function startAccount(onChange) {
  const close = () => {
    form.hidden = true;
    field.value = "";
    onChange();
  };
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const token = field.value.trim().replace(/^bearer\s+/i, "");
    byId("refusal").textContent = "";
    try {
      if (!/^[!-~]+$/.test(token)) throw new RangeError("a token is one word of printable ASCII");
      await load("api/state", {}, [], token);
      setToken(token);
      close();
    } catch (error) {
      byId("refusal").textContent = `Not signed in: ${error instanceof RangeError ? error.message : explain(error)}.`;
      field.select();
    }
  });
  byId("cancel").addEventListener("click", close);
  byId("switch").addEventListener("click", () => {
    if (!hasToken()) return ask("", true);
    setToken(null);
    // A reload leaves nothing on the page that only the token could see.
    location.reload();
  });
  if (location.hash === "#sign-in") {
    history.replaceState(history.state, "", location.pathname + location.search);
    ask("", true);
  }
}
