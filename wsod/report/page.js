"use strict";
// The gallery. Names reach the page only as textContent, and only one page of cards is built at a time.
const PAGE_SIZE = 60;
const byId = (id) => document.getElementById(id);
const { classes, colours, threshold, labelled, pictures } = JSON.parse(byId("data").textContent);
byId("data").remove();
const view = { column: -1, score: threshold, page: 0, listed: [], enlarged: 0 };

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text ?? "" });
}

const inFilter = (column) => view.column < 0 || column === view.column;
const namesOf = (columns) => columns.map((column) => classes[column]).join(", ");

// Boxes are [class, score, x0, y0, x1, y1], best first. Returns the best box of each class in the filter.
function bestBoxes(picture) {
  const best = new Map();
  for (const box of picture.boxes) if (inFilter(box[0]) && !best.has(box[0])) best.set(box[0], box);
  return [...best.values()];
}

// Where tags chose the classes, each one's best box stands whatever its score.
function shownBoxes(picture) {
  const certain = labelled ? bestBoxes(picture) : [];
  return picture.boxes.filter((box) => inFilter(box[0]) && (box[1] >= view.score || certain.includes(box)));
}

function conflicts(picture) {
  if (!picture.tags) return { missed: [], untagged: [] };
  const found = [...new Set(shownBoxes(picture).map((box) => box[0]))];
  return {
    missed: picture.tags.filter((column) => inFilter(column) && !found.includes(column)),
    untagged: found.filter((column) => !picture.tags.includes(column) && !picture.unknown.includes(column)),
  };
}

// Lowest first. A picture is in doubt when the best box of some class is near the slider's score.
const ORDERS = {
  name: () => 0,
  doubt: (picture) => Math.min(1, ...bestBoxes(picture).map((box) => Math.abs(box[1] - view.score))),
  score: (picture) => -(bestBoxes(picture)[0]?.[1] ?? 0),
  conflict: (picture) => -Object.values(conflicts(picture)).flat().length,
};

function place(node, [x0, y0, x1, y1], [width, height]) {
  const share = (part, whole) => `${(100 * part) / whole}%`;
  Object.assign(node.style, {
    left: share(x0, width), top: share(y0, height), width: share(x1 - x0, width), height: share(y1 - y0, height),
  });
  node.classList.toggle("right", x0 > 0.65 * width);
  node.classList.toggle("low", y0 > 0.12 * height);
  return node;
}

function frameOf(picture) {
  const frame = element("div", "frame");
  const shape = picture.size[0] / picture.size[1] / (4 / 3);
  Object.assign(frame.style, { width: `${100 * Math.min(shape, 1)}%`, height: `${100 * Math.min(1 / shape, 1)}%` });
  if (picture.thumbnail) {
    frame.append(Object.assign(new Image(), { src: `data:image/webp;base64,${picture.thumbnail}`, alt: picture.name }));
  }
  for (const [column, difficult, ...corners] of byId("truth").checked ? picture.truth ?? [] : []) {
    const node = Object.assign(element("div", difficult ? "box true difficult" : "box true"), { title: classes[column] });
    if (inFilter(column)) frame.append(place(node, corners, picture.size));
  }
  for (const [column, score, ...corners] of shownBoxes(picture).reverse()) {
    const node = element("div", "box found");
    node.style.setProperty("--colour", colours[column]);
    node.append(element("span", "", `${classes[column]} ${score.toFixed(2)}`));
    frame.append(place(node, corners, picture.size));
  }
  return frame;
}

function cardOf(picture) {
  const [card, stage, caption] = [element("figure", "card"), element("div", "stage"), element("figcaption", "")];
  const { missed, untagged } = conflicts(picture);
  const shown = shownBoxes(picture);
  const next = bestBoxes(picture).find((box) => !shown.includes(box));
  const lines = [
    ["name", picture.name],
    ["", picture.tags && `tags: ${namesOf(picture.tags) || "none"}`],
    ["conflict", missed.length && `no box for: ${namesOf(missed)}`],
    ["conflict", untagged.length && `not tagged: ${namesOf(untagged)}`],
    ["", byId("order").value === "doubt" && next && `next: ${classes[next[0]]} ${next[1].toFixed(2)}`],
    ["conflict", !picture.thumbnail && "the picture is missing or has changed"],
  ];
  for (const [kind, text] of lines) if (text) caption.append(element("div", kind, text));
  stage.append(frameOf(picture));
  card.append(stage, caption);
  return card;
}

function enlarge(index) {
  view.enlarged = Math.max(0, Math.min(index, view.listed.length - 1));
  byId("large-card").replaceChildren(cardOf(view.listed[view.enlarged]));
  if (!byId("large").open) byId("large").showModal();
}

function showPage(page) {
  const nPages = Math.max(1, Math.ceil(view.listed.length / PAGE_SIZE));
  const start = (view.page = page) * PAGE_SIZE;
  const cards = view.listed.slice(start, start + PAGE_SIZE).map((picture, offset) =>
    Object.assign(cardOf(picture), {
      tabIndex: 0,
      onclick: () => enlarge(start + offset),
      onkeyup: (event) => event.key === "Enter" && enlarge(start + offset),
    }));
  byId("cards").replaceChildren(...cards);
  byId("page").value = `page ${page + 1} of ${nPages}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === nPages - 1;
}

function update() {
  view.column = Number(byId("class").value);
  view.score = Number(byId("score").value);
  const [search, order] = [byId("search").value.trim().toLowerCase(), byId("order").value];
  // A box just under the score is as doubtful as one just over it.
  const boxes = order === "doubt" ? bestBoxes : shownBoxes;
  const holds = (picture) => view.column < 0 || boxes(picture).length || picture.tags?.includes(view.column);
  view.listed = pictures
    .filter((picture) => picture.name.toLowerCase().includes(search) && holds(picture))
    .map((picture) => [ORDERS[order](picture), picture])
    .sort((a, b) => a[0] - b[0])
    .map(([, picture]) => picture);
  const nBoxes = view.listed.reduce((sum, picture) => sum + shownBoxes(picture).length, 0);
  byId("score-text").value = view.score.toFixed(2);
  byId("count").value = `${view.listed.length} of ${pictures.length} pictures, ${nBoxes} boxes`;
  showPage(0);
}

function turn(step) {
  showPage(view.page + step);
  byId("gallery").scrollIntoView();
}

const collator = new Intl.Collator(undefined, { numeric: true });
pictures.sort((a, b) => collator.compare(a.name, b.name));
classes.forEach((name, column) => byId("class").add(new Option(name, column)));
if (!pictures.some((picture) => picture.tags)) byId("order").querySelector("[value=conflict]").remove();
byId("truth").parentElement.hidden = !pictures.some((picture) => picture.truth?.length);
byId("score").value = threshold;
byId("controls").oninput = update;
byId("controls").onsubmit = (event) => event.preventDefault();
byId("previous").onclick = () => turn(-1);
byId("next").onclick = () => turn(1);
byId("large").onclick = () => byId("large").close();
byId("large").onkeydown = (event) => enlarge(view.enlarged + ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0));
for (const link of document.querySelectorAll("a[data-class]")) {
  link.onclick = () => {
    byId("class").value = link.dataset.class;
    update();
  };
}
update();
