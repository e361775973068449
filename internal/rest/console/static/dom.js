// Elements are only ever built here, and strings only ever become text nodes.

/**
 * @typedef {Node | string | false | null | undefined} Leaf
 * @typedef {Leaf | Children} Content
 * @typedef {Content[]} Children
 * @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes] a function listens for the event of that name
 * @param {Children} children
 */
export function h(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Children} children */
export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Children} children */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Content} content @returns {(Node | string)[]} */
function nodes(content) {
  if (Array.isArray(content)) return content.flatMap(nodes);
  return content ? [content] : [];
}

/**
 * Replaces what an element holds. The keyboard stays on the control that it was on, and open details stay open.
 *
 * @param {HTMLElement} element @param {Content} content
 */
export function fill(element, content) {
  const refocus = rememberFocus(element);
  const opened = [...element.querySelectorAll("details[open] > summary")].map((summary) => successor(element, summary));
  const scrolled = [...element.querySelectorAll("pre")].filter((pre) => pre.scrollTop).map((pre) => ({ find: successor(element, pre), top: pre.scrollTop }));
  element.replaceChildren(...nodes(content));
  for (const find of opened) find()?.parentElement?.setAttribute("open", "");
  for (const { find, top } of scrolled) find()?.scrollTo({ top });
  refocus();
}

/**
 * Returns a function that puts the keyboard back after element was filled again. If the control is gone, or cannot be
 * told from another, the keyboard goes to no control at all: Enter must never act on something else.
 *
 * @param {HTMLElement} element
 */
export function rememberFocus(element) {
  const focused = document.activeElement;
  if (!focused || !element.contains(focused)) return () => {};
  const find = successor(element, focused);
  return () => {
    if (!focused.isConnected) (find() ?? element.closest("main"))?.focus({ preventScroll: true });
  };
}

/** Returns a function that finds what has taken the place of old. @param {HTMLElement} element @param {Element} old */
function successor(element, old) {
  const [name, place] = [identity(old), surroundings(old)];
  const namesakes = () => [...element.querySelectorAll(old.localName)].filter((other) => identity(other) === name);
  const wasAlone = namesakes().length === 1;
  return () => {
    const all = namesakes();
    const found = wasAlone && all.length === 1 ? all : all.filter((other) => surroundings(other) === place);
    return found.length === 1 && found[0] instanceof HTMLElement ? found[0] : undefined;
  };
}

/** @param {Element} control */
function identity(control) {
  const label = control.getAttribute("aria-label") ?? control.getAttribute("name") ?? control.textContent;
  return JSON.stringify([control.closest("[data-key]")?.getAttribute("data-key"), control.getAttribute("href"), label]);
}

/** The words around a control, without the times, which change by themselves. @param {Element} control */
function surroundings(control) {
  const around = control.closest("tr") ?? control.closest(".notice, .card")?.querySelector("h2");
  return [...(around?.querySelectorAll("time") ?? [])].reduce((text, time) => text.replace(time.textContent, ""), around?.textContent ?? "");
}
