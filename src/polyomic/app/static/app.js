// Every page is rendered on the server. This script polls, saves the form on each change, and uploads with progress.
const POLL_INTERVAL_MS = 700;
const select = (selector) => document.querySelector(selector);

function showMessage(element, text) {
  element.textContent = text;
  element.hidden = !text;
}

// A region is replaced when its key changes: the value of `data-region`, or else its HTML.
const getRegionKey = (region) => region.dataset.region || region.innerHTML;
const regionKeys = new Map();

function recordRegions(root) {
  for (const region of root.querySelectorAll("[data-region]")) regionKeys.set(region.id, getRegionKey(region));
}

function updateRegions(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const focusedId = document.activeElement.id;
  for (const newRegion of page.querySelectorAll("[data-region]")) {
    const region = document.getElementById(newRegion.id);
    if (region && regionKeys.get(region.id) !== getRegionKey(newRegion)) region.innerHTML = newRegion.innerHTML;
  }
  recordRegions(page);
  if (focusedId && document.activeElement === document.body) document.getElementById(focusedId)?.focus();
}

// Requests go one after another, so that an earlier response never replaces a later one.
let lastRequest = Promise.resolve();
let pollTimer;

function requestPage(url, getOptions = () => ({})) {
  lastRequest = lastRequest.then(async () => {
    try {
      const response = await fetch(url, getOptions());
      const text = await response.text();
      showMessage(select("#connection"), response.ok ? "" : text);
      if (response.ok) updateRegions(text);
    } catch {
      showMessage(select("#connection"), "The app is not running. Start it again, and open the address that it prints.");
    }
    schedulePoll();
  });
}

function schedulePoll() {
  clearTimeout(pollTimer);
  if (select("[data-waiting]")) pollTimer = setTimeout(() => requestPage(location.href), POLL_INTERVAL_MS);
}

document.addEventListener("change", ({ target: { form, name } }) => {
  if (!form?.matches("[data-autosave]")) return;
  const typedName = form.elements[`${name}+`];
  if (typedName && form.elements[name] instanceof HTMLSelectElement) typedName.value = ""; // it would override the list
  const getBody = () => new URLSearchParams(new FormData(select("[data-autosave]")));
  requestPage(form.action, () => ({ method: "POST", body: getBody() }));
});

document.addEventListener("submit", async (event) => {
  if (!event.target.matches("[data-autosave]")) return;
  event.preventDefault();
  await lastRequest;
  const form = select("[data-autosave]");
  form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "continue" }));
  form.submit();
});

// A file's role applies at once if chosen by pointer. Arrow keys pass other roles on their way, so they need the button.
for (const form of document.querySelectorAll("form.role")) {
  let isPointerUsed = false;
  form.onpointerdown = () => (isPointerUsed = true);
  form.onkeydown = () => (isPointerUsed = false);
  form.oninput = ({ target }) => (isPointerUsed && target.matches("select") ? form.submit() : form.classList.add("edited"));
}

// A link to a field unfolds its section and focuses it.
function revealField() {
  const field = document.getElementById(location.hash.slice(1))?.closest(".field");
  field?.closest("details")?.setAttribute("open", "");
  field?.querySelector("select, input:not([type=hidden])")?.focus();
}

// Uploads. Each item is a file with its path.
function uploadFiles(form, items) {
  const [status, error] = [select("#upload-progress"), select("#upload-error")];
  if (!items.length || !status.hidden) return;
  if (items.reduce((total, [file]) => total + file.size, 0) > form.dataset.maxBytes) {
    return showMessage(error, "These files exceed the limit. Put them in the app's directory, and choose them on disk.");
  }
  const body = new FormData();
  for (const [file, path] of items) body.append("files", file, path);
  const request = new XMLHttpRequest();
  request.upload.onprogress = (event) => (status.querySelector("progress").value = event.loaded / event.total);
  request.onload = () => (request.status < 400 ? location.reload() : showMessage(error, request.responseText));
  request.onerror = () => showMessage(error, "The upload failed, and nothing was kept. Try again.");
  request.onloadend = () => {
    status.hidden = true;
    form.reset();
  };
  status.querySelector("button").onclick = () => request.abort();
  status.hidden = false;
  showMessage(error, "");
  request.open("POST", form.action);
  request.send(body);
}

async function listDroppedFiles(entry) {
  if (entry.isFile) return [[await new Promise((resolve) => entry.file(resolve)), entry.fullPath.slice(1)]];
  const [reader, items] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((resolve) => reader.readEntries(resolve))).length; ) {
    for (const child of batch) items.push(...(await listDroppedFiles(child)));
  }
  return items;
}

function enableUploads(form) {
  form.onchange = ({ target }) => uploadFiles(form, [...target.files].map((file) => [file, file.webkitRelativePath || file.name]));
  document.ondragover = (event) => {
    event.preventDefault();
    form.classList.add("dragging");
  };
  document.ondragleave = () => form.classList.remove("dragging");
  document.ondrop = async (event) => {
    event.preventDefault();
    form.classList.remove("dragging");
    const lists = [...event.dataTransfer.items].filter((item) => item.kind === "file").map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? listDroppedFiles(entry) : [[file, file.name]];
    });
    uploadFiles(form, (await Promise.all(lists)).flat());
  };
}

if (select("#upload")) enableUploads(select("#upload"));
// The browser moves the focus to the address's target while the page loads.
for (const type of ["load", "hashchange"]) addEventListener(type, () => setTimeout(revealField));
recordRegions(document);
schedulePoll();
