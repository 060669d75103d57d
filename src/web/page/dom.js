// Builds elements. Text only ever becomes a text node, so nothing from a database can be markup.

const EVENTS = ["onclick", "oninput", "onchange", "onsubmit"];

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => void)>} Attributes */

/** @param {Element} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
        if (typeof value === "function") {
            Reflect.set(element, name, value);
        } else if (value !== false && value !== null && value !== undefined) {
            element.setAttribute(name, value === true ? "" : String(value));
        }
    }
    for (const child of children) {
        if (Array.isArray(child)) {
            fill(element, {}, child);
        } else if (child) {
            element.append(child);
        }
    }
    return element;
}

/** @param {string} tag with classes, as in "div.card" @param {Attributes} attributes @param {Child[]} children */
export function h(tag, attributes = {}, ...children) {
    const [name = "div", ...classes] = tag.split(".");
    return fill(document.createElement(name), { class: classes.join(" ") || null, ...attributes }, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
    const [name = "g", ...classes] = tag.split(".");
    const element = document.createElementNS("http://www.w3.org/2000/svg", name);
    return fill(element, { class: classes.join(" ") || null, ...attributes }, children);
}

/** @param {Element} shown @param {Element} fresh */
function copyAttributes(shown, fresh) {
    for (const name of shown.getAttributeNames()) {
        if (!fresh.hasAttribute(name) && !(name === "open" && shown.tagName === "DETAILS")) {
            shown.removeAttribute(name);
        }
    }
    for (const { name, value } of fresh.attributes) {
        if (shown.getAttribute(name) !== value) {
            shown.setAttribute(name, value);
        }
    }
    for (const event of EVENTS) {
        Reflect.set(shown, event, Reflect.get(fresh, event));
    }
}

/**
 * Gives `shown` the children of `fresh`, and keeps the nodes that it can, with their focus, selection and scrolling.
 * Those with different `data-key`s are different things.
 * @param {Element} shown @param {Element} fresh
 */
export function patch(shown, fresh) {
    const olds = [...shown.childNodes];
    const news = [...fresh.childNodes];
    news.forEach((node, place) => {
        const old = olds[place];
        if (old === undefined) {
            shown.append(node);
        } else if (
            old instanceof Element &&
            node instanceof Element &&
            old.tagName === node.tagName &&
            old.getAttribute("data-key") === node.getAttribute("data-key")
        ) {
            copyAttributes(old, node);
            patch(old, node);
        } else if (!(old instanceof Text && old.isEqualNode(node))) {
            old.replaceWith(node);
        }
    });
    olds.slice(news.length).forEach((old) => old.remove());
}

/** What the control that an event came from holds. @param {Event} event */
export function valueOf(event) {
    const control = /** @type {HTMLInputElement} */ (event.target);
    return control.type === "checkbox" ? (control.checked ? "yes" : "") : control.value;
}

/** @param {string} id */
export function byId(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}
