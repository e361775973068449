import { messageOf } from "./client.js";
import { fill, h, rememberFocus } from "./dom.js";
import { button, form, notice } from "./parts.js";

/**
 * @import {Content} from "./dom.js"
 * @import {View} from "./view.js"
 * @typedef {Record<string, string>} Values
 * @typedef {{title: Content, content: Content}} Message
 *
 * @typedef {object} Change
 * @property {Content} title
 * @property {Content} text what will happen
 * @property {Content} [subject] what it will happen to
 * @property {Content} [fields]
 * @property {string} verb on the button that makes it
 * @property {boolean} [grave] it cannot be undone
 * @property {(values: Values) => Message | false | undefined | Promise<Message | false | undefined>} [doubt]
 *   a question about these values, which only its own button answers
 * @property {(values: Values) => Promise<string | Message>} make
 *   resolves to what to tell the user: a string passes by, and a message stays until it is closed
 */

const REFRESH_MS = 6000;

/**
 * Asks before a change, makes it, and refreshes the view. A failure keeps the dialog open, and nothing closes it
 * while the change is under way.
 *
 * @param {View} view @param {Change} change
 */
export function ask(view, change) {
  const fault = h("p", { class: "error", role: "alert" });
  const question = h("div", { role: "alert" });
  const fields = h("fieldset", { class: "stack", input: () => fill(question, null) }, change.fields);
  const cancel = button("Cancel", () => busy(dialog) || close(), { autofocus: change.grave && !change.fields });
  const submit = h("button", { class: change.grave ? "danger" : "primary", autofocus: !change.grave && !change.fields }, change.verb);

  /** The buttons are not disabled, as that would drop the keyboard. @param {boolean} on */
  const setBusy = (on) => {
    const state = on ? "true" : null;
    dialog.ariaBusy = cancel.ariaDisabled = submit.ariaDisabled = state;
    dialog.setAttribute("closedby", on ? "none" : "closerequest");
    for (const control of fields.querySelectorAll("input, textarea")) control.toggleAttribute("readonly", on);
    submit.textContent = on ? "Working…" : change.verb;
  };

  /** @param {Values} values @param {boolean} [sure] */
  const make = async (values, sure) => {
    if (busy(dialog)) return;
    setBusy(true);
    fill(fault, null);
    try {
      const doubt = !sure && (await change.doubt?.(values));
      if (doubt) {
        fill(question, notice("warn", doubt.title, doubt.content, button(`${change.verb} anyway`, () => make(values, true))));
        submit.scrollIntoView({ block: "nearest" });
        return;
      }
      const done = await change.make(values);
      // The next action must start from what this one made.
      await Promise.race([view.refresh(), new Promise((resolve) => setTimeout(resolve, REFRESH_MS))]);
      close();
      if (typeof done === "string") announce(done);
      else tell(done);
    } catch (error) {
      fill(fault, messageOf(error));
      submit.scrollIntoView({ block: "nearest" });
      void view.refresh(); // the cause may be another's change
    } finally {
      setBusy(false);
    }
  };
  const { dialog, close } = open(change.title, (title) => form({ class: "stack" }, make,
    title, change.subject, h("p", {}, change.text), fields, question, fault, h("div", { class: "actions" }, cancel, submit)));
}

/** Shows a message until it is closed. @param {Message} message */
export function tell({ title, content }) {
  const { close } = open(title, (heading) => h("div", { class: "stack" },
    heading, content, h("div", { class: "actions" }, button("Close", () => close(), { autofocus: true }))));
}

/** Closes the dialog, unless its change is under way. */
export function dismiss() {
  for (const dialog of document.querySelectorAll("dialog")) if (!busy(dialog)) dialog.close();
}

/** @param {HTMLDialogElement} dialog */
const busy = (dialog) => dialog.hasAttribute("aria-busy");

let opened = 0;

/** @param {Content} title @param {(heading: HTMLElement) => Content} content @returns {{dialog: HTMLDialogElement, close: () => void}} */
function open(title, content) {
  const refocus = rememberFocus(document.querySelector("main") ?? document.body);
  const id = `dialog-${++opened}`;
  /** For browsers without closedby. @param {Event} event */
  const keydown = (event) => event instanceof KeyboardEvent && event.key === "Escape" && busy(dialog) && event.preventDefault();
  const close = () => {
    if (!dialog.isConnected) return;
    dialog.close();
    dialog.remove();
    refocus();
  };
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": id, keydown, close }, content(h("h2", { id }, title)));
  document.body.append(dialog);
  dialog.showModal();
  return { dialog, close };
}

/** @param {string} message */
function announce(message) {
  const toast = h("p", {}, message);
  document.querySelector(".toasts")?.replaceChildren(toast);
  setTimeout(() => toast.remove(), 8000);
}
