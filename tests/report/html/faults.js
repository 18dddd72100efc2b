// What a reader would see as wrong. Each function gives a list of complaints.
const shown = (selector, root = document) => [...root.querySelectorAll(selector)].filter((one) => one.checkVisibility());
const box = (one) => one.getBoundingClientRect();
const overlap = (a, b, slack) =>
  Math.min(a.right, b.right) - Math.max(a.left, b.left) > slack && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > slack;
const inside = (a, b) => a.left > b.left - 1 && a.right < b.right + 1 && a.top > b.top - 1 && a.bottom < b.bottom + 1;
const named = (one) => one.textContent || one.getAttribute("class");

function layout() {
  const found = [], page = document.documentElement;
  if (page.scrollWidth > page.clientWidth) found.push("the page scrolls sideways");
  for (const svg of shown("svg.picture")) {
    const frame = box(svg), scale = frame.width / svg.viewBox.baseVal.width;
    if (11 * scale < 9) found.push(`text is shrunk to ${11 * scale} px`);
    for (const one of svg.children) if (!inside(box(one), frame)) found.push(`${named(one)} leaves its picture`);
    const labels = shown("text, .mark", svg).map((one) => [one, box(one)]), cards = shown(".host, .port, .label", svg).map(box);
    labels.forEach(([one, own], at) => {
      for (const [other, far] of labels.slice(0, at)) if (overlap(own, far, 2 * scale)) found.push(`${named(one)} overlaps ${named(other)}`);
      const behind = cards.findLast((card) => overlap(own, card, 2 * scale));
      if (one.matches("text") && behind && !inside(own, behind)) found.push(`${named(one)} crosses a border`);
    });
  }
  return found;
}

// By WCAG 2's formula.
function luminance(colour) {
  const [r, g, b] = colour.match(/[\d.]+/g).map((v) => ((v /= 255) <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
}

function background(one) {
  if (one.matches("text")) {
    const own = box(one), card = shown(".host, .port, .label", one.parentNode).findLast((rect) => inside(own, box(rect)));
    if (card) return getComputedStyle(card).fill;
  }
  const colour = getComputedStyle(one).backgroundColor;
  return colour === "rgba(0, 0, 0, 0)" ? background(one.parentElement) : colour;
}

function contrast() {
  const texts = shown("body *").filter((one) => [...one.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim()));
  return texts.flatMap((one) => {
    const style = getComputedStyle(one);
    const [low, high] = [one.matches("text") ? style.fill : style.color, background(one)].map(luminance).sort((a, b) => a - b);
    return (high + 0.05) / (low + 0.05) < 4.5 ? [`${named(one)} is faint`] : [];
  });
}
