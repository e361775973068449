import { fill, h } from "./dom.js";
import { button, form } from "./parts.js";

/**
 * @import {Content} from "./dom.js"
 * @import {View} from "./view.js"
 *
 * @typedef {object} Change
 * @property {Content} title
 * @property {Content} text what will happen
 * @property {Content} [fields]
 * @property {string} verb on the button that makes it
 * @property {boolean} [grave] it cannot be undone
 * @property {(values: Record<string, string>) => Promise<string>} make resolves to what to tell the user
 */

/** Asks before a change, makes it, and refreshes the view. A failure keeps the dialog open. @param {View} view @param {Change} change */
export function ask(view, change) {
  const fault = h("p", { class: "error", role: "alert" });
  const cancel = button("Cancel", () => dialog.close(), { autofocus: change.grave && !change.fields });
  const submit = h("button", { class: change.grave ? "danger" : "primary", autofocus: !change.grave && !change.fields }, change.verb);
  let busy = false;

  /** @param {Record<string, string>} values */
  const make = async (values) => {
    if (busy) return;
    busy = true;
    try {
      const done = await change.make(values);
      dialog.close();
      announce(done);
      void view.refresh();
    } catch (error) {
      const message = error instanceof Error ? error.message : String(error);
      if (dialog.open) fill(fault, message);
      else announce(message);
    }
    busy = false;
  };
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": "dialog-title", close: () => dialog.remove() },
    form({ class: "stack" }, make,
      h("h2", { id: "dialog-title" }, change.title), h("p", {}, change.text), change.fields, fault,
      h("div", { class: "actions" }, cancel, submit)));
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} message */
function announce(message) {
  const toast = h("p", {}, message);
  document.querySelector(".toasts")?.replaceChildren(toast);
  setTimeout(() => toast.remove(), 8000);
}
