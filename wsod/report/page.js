// The report's gallery and its sortable table. Only one page of cards is built at a time.
const PAGE_SIZE = 60;
const { classes, colours, sets } = JSON.parse(byId("data").textContent);
byId("data").remove();
const collator = new Intl.Collator(undefined, { numeric: true });
const images = sets.flatMap((set) =>
  set.images.map((image) => ({ ...image, set })).sort((a, b) => collator.compare(a.name, b.name)));
// `score` is the slider's, or null while each class has its own threshold.
const view = { column: -1, score: null, page: 0, listed: [], enlarged: 0 };
const FIELDS = ["set", "class", "order", "search"];

const inFilter = (column) => view.column < 0 || column === view.column;
const namesOf = (columns) => columns.map((column) => classes[column]).join(", ");
const cutOf = (image, column) => view.score ?? image.set.thresholds[column];

// Boxes are [class, score, confident, x0, y0, x1, y1], best first.
const shownBoxes = (image) =>
  image.boxes.filter(([column, score, confident]) =>
    inFilter(column) && (view.score === null ? confident : score >= view.score));

// The class of each box that reaches the slider's score, but whose corners the page does not hold.
const undrawn = (image) =>
  view.score === null ? [] : image.weak.flatMap(([column, ...percents]) =>
    percents.filter((percent) => inFilter(column) && percent / 100 >= view.score).map(() => column));

// The best box of each class in the filter.
function bestBoxes(image) {
  const best = new Map();
  for (const box of image.boxes) if (inFilter(box[0]) && !best.has(box[0])) best.set(box[0], box);
  return [...best.values()];
}

const foundClasses = (image) => [...new Set([...shownBoxes(image).map((box) => box[0]), ...undrawn(image)])];

function conflicts(image) {
  if (!image.tags) return { missed: [], untagged: [] };
  const found = foundClasses(image);
  return {
    missed: image.tags.filter((column) => inFilter(column) && !found.includes(column)),
    untagged: found.filter((column) => !image.tags.includes(column) && !image.unknown.includes(column)),
  };
}

// Lowest first. An image is in doubt when the best box of some class is near the score that decides on it.
const ORDERS = {
  "": () => 0,
  doubt: (image) => Math.min(1, ...bestBoxes(image).map(([column, score]) => Math.abs(score - cutOf(image, column)))),
  score: (image) => -(bestBoxes(image)[0]?.[1] ?? 0),
  conflict: (image) => -Object.values(conflicts(image)).flat().length,
};

function imageCard(image, open) {
  const { missed, untagged } = conflicts(image);
  const [shown, nUndrawn] = [shownBoxes(image), undrawn(image).length];
  const next = bestBoxes(image).find((box) => !shown.includes(box));
  const truth = byId("truth").checked ? (image.truth ?? []).filter(([column]) => inFilter(column)) : [];
  const marks = [
    ...shown.map(([column, score, , ...box]) =>
      ({ box, colour: colours[column], kind: "found", label: `${classes[column]} ${score.toFixed(2)}` })),
    ...truth.map(([column, difficult, ...box]) =>
      ({ box, colour: colours[column], kind: difficult ? "true difficult" : "true", label: `true: ${classes[column]}` })),
  ];
  const tags = image.tags && `tags: ${namesOf(image.tags) || "none"}`;
  const lines = [
    ["", [sets.length > 1 && image.set.name, tags].filter(Boolean).join(" · ")],
    ["conflict", missed.length && `no box for: ${namesOf(missed)}`],
    ["conflict", untagged.length && `not tagged: ${namesOf(untagged)}`],
    ["", byId("order").value === "doubt" && next && `next: ${classes[next[0]]} ${next[1].toFixed(2)}`],
    ["", nUndrawn && `${counted(nUndrawn, "weak box", "weak boxes")} not drawn`],
    ["conflict", !image.thumbnail && "the picture is missing or has changed"],
  ];
  const source = image.thumbnail && `data:image/webp;base64,${image.thumbnail}`;
  return cardOf({ ...image, source }, marks, lines, open);
}

function enlarge(index) {
  view.enlarged = clamp(index, 0, view.listed.length - 1);
  byId("large-card").replaceChildren(imageCard(view.listed[view.enlarged]));
  byId("large-place").value = `${view.enlarged + 1} of ${view.listed.length}`;
  byId("large-previous").disabled = view.enlarged === 0;
  byId("large-next").disabled = view.enlarged === view.listed.length - 1;
  if (!byId("large").open) byId("large").showModal();
}

function focusCard(index) {
  const place = clamp(index, 0, view.listed.length - 1);
  if (Math.floor(place / PAGE_SIZE) !== view.page) showPage(Math.floor(place / PAGE_SIZE));
  byId("cards").children[place % PAGE_SIZE]?.focus();
}

function showPage(page) {
  const nPages = Math.max(1, Math.ceil(view.listed.length / PAGE_SIZE));
  view.page = clamp(page, 0, nPages - 1);
  const start = view.page * PAGE_SIZE;
  const listed = view.listed.slice(start, start + PAGE_SIZE);
  byId("cards").replaceChildren(...listed.map((image, offset) => imageCard(image, () => enlarge(start + offset))));
  byId("page").value = `page ${view.page + 1} of ${nPages}`;
  byId("previous").disabled = view.page === 0;
  byId("next").disabled = view.page === nPages - 1;
  byId("page").parentElement.hidden = nPages === 1;
  rememberFilters();
}

function showCount() {
  const total = (count) => view.listed.reduce((sum, image) => sum + count(image), 0);
  const [nShown, nUndrawn] = [total((image) => shownBoxes(image).length), total((image) => undrawn(image).length)];
  const nConflicts = total((image) => ORDERS.conflict(image) < 0);
  byId("count").value = [
    `${view.listed.length.toLocaleString("en")} of ${counted(images.length, "picture")}`,
    counted(nShown + nUndrawn, "box", "boxes") + (nUndrawn ? ` (${nUndrawn.toLocaleString("en")} too weak to be drawn)` : ""),
    nConflicts && `${counted(nConflicts, "picture disagrees with its tags", "pictures disagree with their tags")}`,
  ].filter(Boolean).join(", ");
}

function showScore() {
  const cuts = sets.flatMap((set) => set.thresholds.filter((_, column) => inFilter(column)));
  const score = view.score ?? cuts.reduce((sum, cut) => sum + cut) / cuts.length;
  byId("score").value = score;
  byId("score-text").value = view.score !== null || new Set(cuts).size === 1 ? score.toFixed(2) : "by class";
  byId("thresholds").disabled = view.score === null;
}

function update(page = 0) {
  const [set, name, order, search] = FIELDS.map((id) => byId(id).value);
  view.column = classes.indexOf(name);
  // A box just under the score is as doubtful as one just over it.
  const found = order === "doubt" ? bestBoxes : foundClasses;
  const holds = (image) => view.column < 0 || found(image).length || image.tags?.includes(view.column);
  view.listed = images
    .filter((image) => (!set || image.set.name === set) && holds(image))
    .filter((image) => image.name.toLowerCase().includes(search.trim().toLowerCase()))
    .map((image) => [ORDERS[order](image), image])
    .sort((a, b) => a[0] - b[0])
    .map(([, image]) => image);
  showScore();
  showCount();
  showPage(page);
}

// The filters live in the address, so that a reload keeps them and a link can carry them.
let remembering;
function rememberFilters() {
  const pairs = FIELDS.map((id) => [id, byId(id).value]);
  pairs.push(["score", view.score ?? ""], ["truth", byId("truth").checked ? "" : "no"], ["page", view.page ? view.page + 1 : ""]);
  const write = () => history.replaceState(null, "", `#${new URLSearchParams(pairs.filter(([, value]) => value !== ""))}`);
  // Browsers limit how often the address may change, and a dragged slider would pass that limit.
  clearTimeout(remembering);
  if (byId("score").matches(":active")) remembering = setTimeout(write, 200);
  else write();
}

function applyFilters(text) {
  const filters = new URLSearchParams(text);
  for (const id of FIELDS) {
    byId(id).value = filters.get(id) ?? "";
    if (byId(id).selectedIndex < 0) byId(id).value = "";
  }
  const score = parseFloat(filters.get("score"));
  view.score = Number.isFinite(score) ? Math.round(100 * clamp(score, 0, 1)) / 100 : null;
  byId("truth").checked = filters.get("truth") !== "no";
  update((parseInt(filters.get("page")) || 1) - 1);
}

function backToFirstCard() {
  if (byId("gallery").getBoundingClientRect().top < 0) byId("gallery").scrollIntoView();
}

function onKey(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (byId("large").open) return step && enlarge(view.enlarged + step);
  const field = event.target;
  if (field === byId("search")) {
    const leaves = step === 1 && field.selectionStart === field.value.length;
    if (!leaves && !["Enter", "ArrowDown"].includes(event.key)) return;
  } else if (!step || field.matches("select, #score")) return;
  event.preventDefault();
  const offset = [...byId("cards").children].indexOf(field);
  focusCard(view.page * PAGE_SIZE + (offset < 0 ? 0 : offset + step));
}

function sortTable(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = heading.closest("table").tBodies[0];
  const textOf = (row) => row.cells[heading.cellIndex].textContent;
  const compare = (a, b) => {
    if (!heading.cellIndex) return sign * collator.compare(a, b);
    return isNaN(a) || isNaN(b) ? isNaN(a) - isNaN(b) : sign * (a - b);
  };
  body.append(...[...body.rows].sort((a, b) => compare(textOf(a), textOf(b))));
}

for (const set of sets) byId("set").add(new Option(set.name, set.name));
for (const name of classes) byId("class").add(new Option(name, name));
if (!images.some((image) => image.tags)) byId("order").querySelector("[value=conflict]").remove();
byId("set").parentElement.hidden = sets.length === 1;
byId("truth").parentElement.hidden = !images.some((image) => image.truth?.length);
byId("controls").onsubmit = (event) => event.preventDefault();
byId("controls").oninput = ({ target }) => {
  if (target === byId("score")) view.score = Number(target.value);
  if (target === byId("truth")) return update(view.page);
  update();
  backToFirstCard();
};
byId("thresholds").onclick = () => {
  view.score = null;
  update();
};
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  byId(`large-${id}`).onclick = () => enlarge(view.enlarged + step);
  byId(id).onclick = () => {
    showPage(view.page + step);
    backToFirstCard();
  };
}
byId("large-close").onclick = () => byId("large").close();
byId("large").onclick = ({ target }) => target === byId("large") && target.close();
byId("large").onclose = () => focusCard(view.enlarged);
document.onkeydown = onKey;
window.onhashchange = () => applyFilters(location.hash.slice(1));
for (const button of document.querySelectorAll("thead button")) button.onclick = () => sortTable(button.parentElement);
for (const link of document.querySelectorAll("a[data-filters]")) {
  link.onclick = (event) => {
    event.preventDefault();
    if (link.dataset.filters) applyFilters(link.dataset.filters);
    byId("gallery").scrollIntoView();
  };
}
applyFilters(location.hash.slice(1));
