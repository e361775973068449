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
 * Replaces what an element holds. The keyboard stays on the control that it was on, if that is still there.
 *
 * @param {HTMLElement} element @param {Content} content
 */
export function fill(element, content) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  element.replaceChildren(...nodes(content));
  if (!focused || focused === element || focused.isConnected) return;
  const again = [...element.querySelectorAll("a, button, pre")].find((other) => identity(other) === identity(focused));
  (again instanceof HTMLElement ? again : element.closest("main"))?.focus({ preventScroll: true });
}

/** @param {Element} control */
function identity(control) {
  return [control.getAttribute("href"), control.getAttribute("aria-label"), control.textContent].join("\n");
}
