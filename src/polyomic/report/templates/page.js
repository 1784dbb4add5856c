const selectAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
selectAll(".scripted, .tools input").forEach((element) => (element.hidden = false));

async function decompressJson(element) {
  const bytes = Uint8Array.from(atob(element.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Search. A name's key has no case, accents or punctuation, spells out Greek letters, and lacks the X that R prefixes.
const GREEK_NAMES = `alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho
  sigma sigma tau upsilon phi chi psi omega`.split(/\s+/); // in Unicode's order, which has two sigmas
const spellGreekLetter = (letter) => GREEK_NAMES[letter.charCodeAt(0) - "α".charCodeAt(0)];
const toSearchKey = (name) =>
  name
    .normalize("NFKD")
    .toLowerCase()
    .replace(/^x(?=\P{L})/u, "")
    .replace(/[α-ω]/g, spellGreekLetter)
    .replace(/[^\p{L}\p{N}]/gu, "");
// Many assays write TNF-α as TNFa. So short a form would match too much as a part of a name.
const abbreviateGreek = (key) => key.replace(/alpha|beta|gamma|delta|epsilon|zeta|kappa|lambda/g, (name) => name[0]);

// Navigation
const links = new Map(selectAll("nav a").map((link) => [document.getElementById(link.hash.slice(1)), link]));
const menu = document.querySelector("nav");
function markCurrentLink(link, isCurrent) {
  link.classList.toggle("current", isCurrent);
  if (isCurrent) menu.scrollLeft = link.offsetLeft - (menu.clientWidth - link.offsetWidth) / 2;
}
const sectionObserver = new IntersectionObserver(
  (changes) => changes.forEach((change) => markCurrentLink(links.get(change.target), change.isIntersecting)),
  { rootMargin: "-15% 0px -84% 0px" },
);
links.forEach((link, section) => {
  sectionObserver.observe(section);
  link.onclick = () =>
    selectAll(":scope > details:not(.details-block)", section).forEach((details) => (details.open = true));
});

// Scroll hints
const updateMenuHint = () =>
  menu.classList.toggle("has-more", menu.scrollLeft + menu.clientWidth < menu.scrollWidth - 8);
menu.onscroll = updateMenuHint;
new ResizeObserver(updateMenuHint).observe(menu);

const scrollHints = new WeakMap();
const overflowObserver = new ResizeObserver((changes) => {
  const scrollers = changes.map((change) => change.target.closest(".scroll")).filter(Boolean);
  // All sizes are read before any hint changes, so that the page is laid out once.
  const directions = scrollers.map((scroller) => [
    ...(scroller.scrollWidth > scroller.clientWidth + 1 ? ["sideways →"] : []),
    ...(scroller.scrollHeight > scroller.clientHeight + 1 ? ["down ↓"] : []),
  ]);
  scrollers.forEach((scroller, index) => {
    scrollHints.get(scroller).textContent = directions[index].length ? `Scroll ${directions[index].join(" and ")}` : "";
  });
});
function addScrollHint(scroller) {
  const hint = createElement("div", { className: "scroll-hint" });
  scrollHints.set(scroller, hint);
  scroller.before(hint);
  scroller.tabIndex = 0;
  [scroller, ...scroller.children].forEach((element) => overflowObserver.observe(element));
}
selectAll(".scroll").forEach(addScrollHint);

// Settings, in the syntax of the reader's interface. The web app serves a report from this machine's address.
const INTERFACE_NAMES = { cli: "the command line", app: "the web app", python: "Python" };
const settings = selectAll("code.setting");
settings.forEach((setting) => (setting.dataset.cli = setting.textContent));
function showSettings(interfaceName) {
  settings.forEach((setting) => (setting.textContent = setting.dataset[interfaceName]));
  selectAll(".interface select").forEach((select) => (select.value = interfaceName));
}
for (const container of new Set(settings.map((setting) => setting.closest(".collapsible > details, section") ?? setting.parentNode))) {
  const select = createElement("select", { onchange: () => showSettings(select.value) });
  select.append(...Object.entries(INTERFACE_NAMES).map(([value, text]) => new Option(text, value)));
  container.appendChild(createElement("label", { className: "tools interface" })).append("Show settings for", select);
}
if (["127.0.0.1", "localhost"].includes(location.hostname)) showSettings("app");

// Tables. Numbers sort by their full values, and empty cells go last.
function sortByColumn(header) {
  const body = header.closest("table").tBodies[0];
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const getCell = (row) => row.cells[header.cellIndex];
  const getText = (row) => getCell(row).textContent;
  const getNumber = (row) => Number(getCell(row).dataset.number ?? parseFloat(getText(row).replaceAll(",", "")));
  const collator = new Intl.Collator("en", { numeric: true });
  const compareText = (a, b) => collator.compare(getText(a), getText(b));
  const isNumeric = [...body.rows].every((row) => !getText(row) || !Number.isNaN(getNumber(row)));
  const compare = isNumeric ? (a, b) => getNumber(a) - getNumber(b) : compareText;
  const rows = [...body.rows].sort((a, b) => !getText(a) - !getText(b) || sign * compare(a, b));
  body.replaceChildren(); // moving thousands of attached rows one by one takes seconds
  body.append(...rows);
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

function buildRowKeys(row) {
  const texts = [...row.cells].map((cell) => cell.textContent);
  const keys = texts.map(toSearchKey);
  return { text: texts.join(" ").toLowerCase(), key: keys.join(" "), shortKeys: keys.map(abbreviateGreek) };
}

// A row matches if it has every word. A word without letters, such as -0.5, has to match with its punctuation.
function filterRows(input) {
  const table = input.closest(".table");
  const words = input.value.toLowerCase().split(/\s+/);
  const keys = words.map((word) => (/\p{L}/u.test(word) && toSearchKey(word)) || null);
  const shortKey = /\p{L}/u.test(input.value) && abbreviateGreek(toSearchKey(input.value));
  const rows = selectAll("tbody tr", table);
  for (const row of rows) {
    const { text, key, shortKeys } = (row.searchKeys ??= buildRowKeys(row));
    const hasWord = (word, index) => text.includes(word) || (keys[index] !== null && key.includes(keys[index]));
    row.hidden = !words.every(hasWord) && !shortKeys.includes(shortKey);
  }
  const visibleCount = rows.filter((row) => !row.hidden).length;
  const hint = !visibleCount && table.closest("#markers") ? " Look up, below, has every measured feature." : "";
  const status = `Filtered by “${input.value}”: ${visibleCount} of ${rows.length} rows.${hint}`;
  table.querySelector(".filtered").textContent = input.value.trim() ? status : "";
}

function createCell([text, number], index) {
  const cell = createElement(index ? "td" : "th", index ? { textContent: text } : { textContent: text, scope: "row" });
  if (number) cell.dataset.number = number;
  else cell.classList.toggle("long", text.length > (index ? 26 : 16));
  return cell;
}

async function appendDeferredRows(table, source) {
  const body = table.querySelector("tbody");
  for (const cells of await decompressJson(source)) {
    body.appendChild(createElement("tr")).append(...cells.map(createCell));
  }
  table.querySelector(".row-count").textContent = `${body.rows.length.toLocaleString("en")} rows`;
  table.querySelector(".show-all").remove();
}

// Runs `action` once the table around `element` has all its rows.
function runWithAllRows(element, action) {
  const table = element.closest(".table");
  const source = table.querySelector(".deferred-rows");
  if (!source) return action?.(element);
  return (table.rowsLoaded ??= appendDeferredRows(table, source)).then(() => action?.(element));
}

for (const header of selectAll(".table thead th")) {
  header.append(createElement("button", { className: "sort", ariaLabel: `Sort by ${header.textContent}` }));
  header.onclick = () => runWithAllRows(header, sortByColumn);
}
selectAll(".tools input").forEach((input) => (input.oninput = () => runWithAllRows(input, filterRows)));
selectAll(".show-all").forEach((button) => (button.onclick = () => runWithAllRows(button)));

// Figures
const serialiseSvg = (panel) => new XMLSerializer().serializeToString(panel.querySelector("svg"));
const downloadBlob = (blob, name) => createElement("a", { href: URL.createObjectURL(blob), download: name }).click();

// The pHYs chunk of a PNG file, with its checksum: 11,811 pixels per metre, or 300 dpi, on both axes.
const PNG_RESOLUTION_CHUNK = Uint8Array.from(atob("AAAACXBIWXMAAC4jAAAuIwF4pT92"), (byte) => byte.charCodeAt(0));
// The signature and the IHDR chunk, which must come first.
const PNG_HEADER_BYTES = 33;

async function savePng(panel) {
  const image = createElement("img", { src: `data:image/svg+xml,${encodeURIComponent(serialiseSvg(panel))}` });
  await image.decode();
  const zoom = 300 / 96;
  const canvas = createElement("canvas", { width: zoom * image.width, height: zoom * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((png) => {
    const parts = [png.slice(0, PNG_HEADER_BYTES), PNG_RESOLUTION_CHUNK, png.slice(PNG_HEADER_BYTES)];
    downloadBlob(new Blob(parts, { type: png.type }), `${panel.dataset.name}.png`);
  });
}

// Prints the figure alone, on a page of its own size. The browser's PDF keeps its vectors and its text.
function printFigure(panel) {
  const svg = panel.querySelector("svg").cloneNode(true);
  const [width, height] = [svg.width, svg.height].map((length) => `${Math.ceil(length.baseVal.value)}px`);
  const style = createElement("style", {
    textContent: `@page { size: ${width} ${height}; margin: 0; } body > svg { display: none; }
      @media print { body > * { display: none !important; } body > svg { display: block !important; } }`,
  });
  const { title } = document;
  document.title = panel.dataset.name; // the suggested file name
  document.body.prepend(svg, style); // first, so that its IDs resolve to its own elements
  const restorePage = () => {
    svg.remove();
    style.remove();
    document.title = title;
  };
  addEventListener("afterprint", restorePage, { once: true });
  print();
}

function addDownloadButtons(panel) {
  const saveSvg = () =>
    downloadBlob(new Blob([serialiseSvg(panel)], { type: "image/svg+xml" }), `${panel.dataset.name}.svg`);
  panel.appendChild(createElement("div", { className: "tools" })).append(
    createElement("button", { textContent: "SVG", onclick: saveSvg }),
    createElement("button", { textContent: "PNG", title: "300 dpi", onclick: () => savePng(panel) }),
    createElement("button", { textContent: "PDF", title: "Choose “Save as PDF”", onclick: () => printFigure(panel) }),
  );
}

selectAll(".panel").forEach(addDownloadButtons);
