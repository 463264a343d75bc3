// Building elements. Nothing is ever parsed as markup: a string becomes a text node.

const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const spell = (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
const plain = (text) => String(text).replaceAll("\r\n", "\n").replace(CONTROL, spell);
const absent = (value) => value == null || value === false;

/** h("a.quiet", {href}, "text", [more]). The attributes are optional; null and false are left out. */
const h = builder("http://www.w3.org/1999/xhtml");
const svg = builder("http://www.w3.org/2000/svg");

function builder(namespace) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split(".");
    const element = document.createElementNS(namespace, tag);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    element.handlers = {};
    for (const [name, value] of Object.entries(attributes)) {
      if (absent(value)) continue;
      if (name === "class") classes.push(value);
      else if (name === "style") element.style.cssText = value; // the policy forbids the attribute
      else if (name.startsWith("on")) element[name] = element.handlers[name] = value;
      else element.setAttribute(name, value);
    }
    if (classes.length) element.setAttribute("class", classes.join(" "));
    for (const child of children.flat(Infinity)) {
      if (!absent(child)) element.append(child instanceof Node ? child : plain(child));
    }
    return element;
  };
}

/** Make `old` look like `fresh` in place, so that scroll, focus, selection and open folds survive. */
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.dataset?.key !== fresh.dataset?.key) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    const isReaders = name === "open" || (name === "style" && old.nodeName === "TEXTAREA"); // folded or resized
    if (isReaders || value === old.getAttribute(name)) continue;
    if (name === "value") old.value = value ?? "";
    if (value === null) old.removeAttribute(name);
    else if (name === "style") old.style.cssText = fresh.style.cssText;
    else old.setAttribute(name, value);
  }
  if (old.type === "checkbox") old.checked = fresh.checked;
  for (const name in { ...old.handlers, ...fresh.handlers }) old[name] = fresh.handlers[name];
  old.handlers = fresh.handlers;
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  after.forEach((child, index) => (before[index] ? morph(before[index], child) : old.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}
