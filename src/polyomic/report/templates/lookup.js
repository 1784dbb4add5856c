// report.html defines MAX_Q_VALUE before it includes this script.
const MAX_CANDIDATES = 24;
const PERCENTILES = ["p10", "p25", "median", "p75", "p90"];
const queryInput = document.getElementById("feature-query");
const statusLine = document.getElementById("matches");
const candidateList = document.getElementById("candidates");
const card = document.getElementById("feature");
const formatCount = (number) => number.toLocaleString("en");
const formatNumber = (number) => String(Number(number.toPrecision(3)));
const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
// It has a third digit where two would read as the threshold.
const formatFdr = (value) => value.toPrecision(Number(value.toPrecision(2)) === MAX_Q_VALUE ? 3 : 2);

let cachedFeatures;
async function loadFeatures() {
  const features = await decompressJson(document.getElementById("features"));
  const keys = features.feature.map(toSearchKey);
  const geneKeys = features.genes.map((genes) => genes.split(" ").map(toSearchKey).join(" "));
  const indexGenes = (toKey) => new Map(features.by_gene?.gene.map((gene, index) => [toKey(gene), index]));
  const [genesByName, genesByKey] = [indexGenes((gene) => gene.toLowerCase()), indexGenes(toSearchKey)];
  return { ...features, keys, shortKeys: keys.map(abbreviateGreek), geneKeys, genesByName, genesByKey };
}
const getFeatures = () => (cachedFeatures ??= loadFeatures());

// The name comes first, since genes such as KRTAP1-11 and KRTAP11-1 share a key.
const getGeneIndex = (data, name) =>
  data.genesByName.get(name.trim().toLowerCase()) ?? data.genesByKey.get(toSearchKey(name));

// Returns the rows whose name or gene has every word of `query`, starting with the closest matches.
function findFeatures(data, query) {
  const name = query.toLowerCase();
  const key = toSearchKey(query);
  const shortKey = abbreviateGreek(key);
  const words = query.split(/\s+/).map(toSearchKey);
  const hasWords = (text) => words.every((word) => text.includes(word));
  const geneRows = data.by_gene?.views.map((view) => view.row[getGeneIndex(data, query)]) ?? [];
  function getRank(row) {
    if (data.feature[row].toLowerCase() === name) return 4;
    if (!key) return 0;
    if (data.keys[row] === key || data.geneKeys[row] === key || geneRows.includes(row)) return 3;
    if (data.shortKeys[row] === shortKey) return 2;
    return hasWords(data.keys[row]) || hasWords(data.geneKeys[row]) ? 1 : 0;
  }
  const ranks = data.keys.map((_, row) => getRank(row));
  return [...ranks.keys()].filter((row) => ranks[row]).sort((a, b) => ranks[b] - ranks[a]);
}

async function searchFeatures() {
  const data = await getFeatures();
  const query = queryInput.value.trim();
  const matchingRows = findFeatures(data, query);
  let scope = `most significant of ${formatCount(data.n_features)} features, which fit on this page,`;
  if (data.keys.length === data.n_filtered) scope = `features that passed filtering, of ${formatCount(data.n_features)},`;
  if (data.keys.length === data.n_features) scope = "measured features";
  const truncationNote = matchingRows.length > MAX_CANDIDATES ? ` The first ${MAX_CANDIDATES}:` : "";
  const verb = matchingRows.length > 1 ? "match" : "matches";
  const matchCount = matchingRows.length ? formatCount(matchingRows.length) : "None";
  const status = `${matchCount} of the ${formatCount(data.keys.length)} ${scope} ${verb}.`;
  statusLine.textContent = query ? status + truncationNote : "";
  const createCandidateButton = (row) =>
    createElement("button", { textContent: formatFeatureName(data, row), onclick: () => showFeature(data, row) });
  const candidateRows = matchingRows.length > 1 ? matchingRows.slice(0, MAX_CANDIDATES) : [];
  candidateList.replaceChildren(...candidateRows.map(createCandidateButton));
  if (matchingRows.length) showFeature(data, matchingRows[0]);
  else card.replaceChildren();
}

const formatFeatureName = (data, row) =>
  `${data.feature[row]} (${data.genes[row] ? `${data.genes[row]}, ` : ""}${data.view[row]})`;

function describeVerdict(data, row) {
  const fdr = `FDR = ${formatFdr(data.q_value[row])}`;
  const frequency = data.frequency[row];
  const stability = frequency === null ? "" : `it recurs in ${formatPercent(frequency)} of random half-samples`;
  if (data.depends_on[row]) return `It is withheld: whether it is a marker depends on ${data.depends_on[row]}.`;
  if (data.is_marker[row]) return `It is a marker: ${data.direction[row]} (${fdr})${stability && `, and ${stability}`}.`;
  if (stability && data.q_value[row] < MAX_Q_VALUE) return `It is significant (${fdr}), but too unstable to be a marker: ${stability}.`;
  return `It was not shown to be associated with the outcome (${fdr}).`;
}

function describeResult(data, row) {
  if (data.q_value[row] === null) return "It was not tested, being constant, barely detected or mostly missing.";
  const verdict = describeVerdict(data, row);
  if (data.change_low[row] === null) return verdict;
  const [change, low, high] = ["change", "change_low", "change_high"].map((name) => formatNumber(data[name][row]));
  const className = data.direction[row].replace(/^\w+ in /, "");
  const classClause = className === data.direction[row] ? "" : `, for ${className},`;
  return `${verdict} Its ${data.change_unit[row]}${classClause} is ${change} (95% CI ${low} to ${high}).`;
}

function describeContrasts(data, row) {
  if (data.contrasts === null) return ["Its contrasts do not fit on this page: see contrasts.csv."];
  return data.contrasts.flatMap((contrast) => {
    const index = contrast.row.indexOf(row);
    if (index < 0) return [];
    const change = contrast.change[index];
    const estimate = change === null ? "" : `${contrast.change_unit[index]} ${formatNumber(change)}, `;
    return `${contrast.name}: ${estimate}FDR = ${formatFdr(contrast.q_value[index])}.`;
  });
}

// Returns the index in `by_gene` of the gene to show with a feature: the one that was typed, or else the first.
function findGene(data, row) {
  const leadingRows = data.by_gene?.views.find((view) => view.name === data.view[row])?.row ?? [];
  const annotatedGenes = data.genes[row].split(" ").map((name) => getGeneIndex(data, name) ?? -1);
  const candidates = [leadingRows.indexOf(row), ...annotatedGenes].filter((index) => index >= 0);
  const typed = getGeneIndex(data, queryInput.value);
  return leadingRows[typed] === row || candidates.includes(typed) ? typed : candidates[0];
}

function describeGene(genes, index) {
  const agreement = genes.agreement[index] && ` The views in which it is a marker are ${genes.agreement[index]}.`;
  const dependency = genes.depends_on[index] && ` Whether it is a marker depends on ${genes.depends_on[index]}.`;
  return `Combined FDR = ${formatFdr(genes.q_value[index])}.${agreement}${dependency}`;
}

// Returns a table of the gene's most significant feature in each view, all in the same contrast.
function createGeneSummary(data, index) {
  const genes = data.by_gene;
  const table = createElement("table");
  const titles = ["View", "Feature", `Effect size, ${genes.contrast[index]}`, "FDR", "Marker"];
  const header = table.createTHead().insertRow();
  header.append(...titles.map((textContent) => createElement("th", { textContent, scope: "col" })));
  const body = table.createTBody();
  for (const view of genes.views.filter((view) => view.q_value[index] !== null)) {
    const row = view.row[index];
    const link = { textContent: data.feature[row], href: "#look-up", onclick: () => showFeature(data, row) };
    const change = view.change[index] === null ? "" : `${view.unit[index]} ${formatNumber(view.change[index])}`;
    const feature = row < 0 ? "see genes.csv" : createElement("a", link);
    const tableRow = body.insertRow();
    for (const cell of [view.name, feature, change, formatFdr(view.q_value[index]), view.direction[index] || "no"]) {
      tableRow.insertCell().append(cell);
    }
  }
  const summary = createElement("div", { id: "gene" });
  summary.append(
    createElement("h3", { textContent: `${genes.gene[index]} in all views` }),
    createElement("p", { textContent: describeGene(genes, index) }),
  );
  const scroller = summary.appendChild(createElement("div", { className: "scroll" }));
  scroller.append(table);
  addScrollHint(scroller);
  return summary;
}

function showFeature(data, row) {
  const geneIndex = findGene(data, row);
  card.replaceChildren(
    ...(geneIndex === undefined ? [] : [createGeneSummary(data, geneIndex)]),
    createElement("h3", { textContent: formatFeatureName(data, row) }),
    createElement("p", { textContent: describeResult(data, row) }),
  );
  const contrasts = describeContrasts(data, row).map((textContent) => createElement("li", { textContent }));
  if (contrasts.length) card.appendChild(createElement("ul")).append(...contrasts);
  const groups = data.groups.filter((group) => group.median[row] !== null);
  if (!groups.length) {
    card.append(createElement("p", { textContent: "There is no plot: a group needs 11 subjects with a value." }));
    return;
  }
  const altText = groups.map((group) => `${group.name}: median ${formatNumber(group.median[row])}`).join("; ");
  const panel = card.appendChild(createElement("div", { className: "panel", style: "--width: 460px" }));
  panel.dataset.name = data.feature[row].replace(/[^\w-]/g, "_").slice(0, 80);
  const plot = panel.appendChild(createElement("div", { className: "plot", role: "img", ariaLabel: altText }));
  plot.append(drawDistributions(data, groups, row));
  addDownloadButtons(panel);
  const footnote =
    "A box shows the median and interquartile range, and its whiskers the 10th and 90th percentiles. " +
    "Values are rounded. A group needs 11 subjects, and its whiskers 21. n counts the samples with a value.";
  card.append(createElement("p", { className: "aside", textContent: footnote }));
}

function createSvgElement(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.textContent = text;
  return element;
}

function computeTicks(low, high) {
  const minStep = (high - low) / 4;
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= minStep);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

// Draws a box plot for each group or, for a binary feature, a bar with the percentage of non-zero samples.
function drawDistributions(data, groups, row) {
  const percentiles = groups.flatMap((group) => PERCENTILES.flatMap((name) => group[name][row] ?? []));
  const isBinary = percentiles.every((value) => value === 0 || value === 1);
  const values = isBinary
    ? [0, ...groups.map((group) => 100 * (group.not_zero[row] ?? group.median[row]))]
    : percentiles;
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const ticks = computeTicks(low, high > low ? high : low + 1);
  const x = (value) => 24 + (412 * (value - ticks[0])) / (ticks.at(-1) - ticks[0]);
  const bottom = 36 + 50 * groups.length;
  const [width, height] = [460, bottom + 46];
  const svg = createSvgElement("svg", { width, height, viewBox: `0 0 ${width} ${height}`, "font-size": 12 });
  svg.setAttribute("font-family", "DejaVu Sans, Arial, sans-serif");
  const createLine = (x1, y1, x2, y2, stroke, strokeWidth = 1) =>
    createSvgElement("line", { x1, y1, x2, y2, stroke, "stroke-width": strokeWidth });
  const createCentredText = (centre, y, text) =>
    createSvgElement("text", { x: centre, y, "text-anchor": "middle" }, text);
  svg.append(createSvgElement("rect", { width, height, fill: "white" }));
  svg.append(createCentredText(width / 2, 16, `${formatFeatureName(data, row).slice(-46)}; not held out`));
  for (const tick of ticks) {
    svg.append(createLine(x(tick), 28, x(tick), bottom, "#e4e8ec"));
    svg.append(createCentredText(x(tick), bottom + 15, Number(tick.toPrecision(6))));
  }
  groups.forEach((group, index) => {
    const y = 64 + 50 * index;
    const fraction = group.not_zero[row];
    let nonZeroNote = "";
    if (fraction === null) nonZeroNote = `, ${group.median[row] === 0 ? "not 0" : "0"} in under 5 subjects`;
    else if (fraction < 1) nonZeroNote = `, not 0 in ${formatPercent(fraction)}`;
    const groupLabel = `${group.name.slice(0, 30)} (n = ${formatCount(group.n_samples[row])}${nonZeroNote})`;
    svg.append(createSvgElement("text", { x: 24, y: y - 16 }, groupLabel));
    const createBox = (from, to) => createLine(x(from), y, x(to), y, "#56b4e9", 18);
    if (isBinary) return svg.append(createBox(0, 100 * (fraction ?? group.median[row])));
    const [p25, p75] = [group.p25[row] ?? group.median[row], group.p75[row] ?? group.median[row]];
    svg.append(createLine(x(group.p10[row] ?? p25), y, x(group.p90[row] ?? p75), y, "#22303c"), createBox(p25, p75));
    svg.append(createLine(x(group.median[row]), y - 11, x(group.median[row]), y + 11, "black", 2));
  });
  const label = isBinary ? "Samples with a non-zero value (%)" : data.unit;
  svg.append(createCentredText(width / 2, bottom + 36, label));
  return svg;
}

// Shows the name of the scatter plot's point nearest to the pointer, as a link to the look-up.
function addPointLabels(plot) {
  const points = JSON.parse(plot.dataset.points);
  const ring = plot.appendChild(createElement("span", { className: "ring", hidden: true }));
  const toolbar = plot.closest(".panel").querySelector(".tools");
  const link = toolbar.appendChild(createElement("a", { className: "name", href: "#look-up" }));
  plot.onpointermove = plot.onpointerdown = (event) => {
    const box = plot.getBoundingClientRect();
    const getDistance = ([x, y]) =>
      Math.hypot(box.x + x * box.width - event.clientX, box.y + y * box.height - event.clientY);
    const nearest = points.reduce((best, point) => (getDistance(point) < getDistance(best) ? point : best));
    if (getDistance(nearest) > (event.pointerType === "touch" ? 24 : 10)) return;
    const [x, y, view, feature] = nearest;
    Object.assign(ring, { hidden: false, style: `left: ${100 * x}%; top: ${100 * y}%` });
    link.textContent = feature;
    link.onclick = async () => {
      queryInput.value = feature;
      await searchFeatures();
      const data = await getFeatures();
      const row = data.feature.findIndex((other, row) => other === feature && data.view[row] === view);
      if (row >= 0) showFeature(data, row);
    };
  };
}

queryInput.oninput = searchFeatures;
selectAll("[data-points]").forEach(addPointLabels);
