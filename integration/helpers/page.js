/* global document, window, getComputedStyle */
function luminance(colour) {
  const linear = (part) => (part <= 10 ? part / 3294.6 : ((part / 255 + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = colour.match(/[\d.]+/g).map(linear);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function backgroundOf(element) {
  const own = getComputedStyle(element).backgroundColor;
  return own === 'rgba(0, 0, 0, 0)' ? backgroundOf(element.parentElement) : own;
}

function contrastOf(element) {
  const both = [getComputedStyle(element).color, backgroundOf(element)].map((colour) => luminance(colour) + 0.05);
  return Math.max(...both) / Math.min(...both);
}

window.onload = () => {
  const page = document.querySelector('iframe').contentDocument;
  const all = (selector) => [...page.querySelectorAll(selector)];
  all('details').forEach((details) => (details.open = true));
  const leadsSomewhere = (link) => (link.focus(), page.activeElement === link && page.querySelector(link.hash));
  document.querySelector('output').textContent = JSON.stringify({
    background: backgroundOf(page.body),
    contrast: Math.min(...all('main *').filter((element) => element.textContent.trim()).map(contrastOf)),
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    links: all('.grid a').filter(leadsSomewhere).length,
    plots: all('svg .heap').filter((path) => path.getBBox().height > 0).length,
    meters: all('[role=meter]').length,
    foreign: all('script, link, [src], [href]:not([href^="#"])').length,
    text: page.body.innerText,
  });
};
