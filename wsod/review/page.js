"use strict";
// The review's course: which question comes next, and saving each answer before it does. docs/review.md has the requests.
const PREFETCH = 4;
const MAX_CHIPS = 9;
const MAX_NAMED = 4;
const MAX_UNDOS = 200;
const viewport = new Viewport(byId("stage"));
const loaded = new Map();
// The requests that take back this tab's answers, oldest first. They outlive a reload.
const undoKey = `undo ${location.pathname}`;
const undoable = JSON.parse(sessionStorage.getItem(undoKey)) ?? [];
const keepUndoable = () => sessionStorage.setItem(undoKey, JSON.stringify(undoable.slice(-MAX_UNDOS)));
let state;
// What is on the screen: {step, question, image, editor}.
let now = {};
let busy = false;

async function request(method, path, body) {
  const options = { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("wsod review does not answer, so nothing more was saved. Earlier answers are safe.\nStart it again, and open the address that it prints.");
  });
  if (response.status === 403) throw new Error(await response.text());
  const content = await response.json();
  if (!response.ok) throw Object.assign(new Error(content.error), { status: response.status });
  return content;
}

// One action at a time: a key that is pressed before the next picture shows must not answer it unseen.
async function act(action) {
  if (busy) return;
  busy = document.body.ariaBusy = true;
  byId("fault").hidden = true;
  try {
    await action();
  } catch (error) {
    Object.assign(byId("fault"), { hidden: false, textContent: error.message });
  }
  busy = document.body.ariaBusy = false;
}

// A promise of the frame with its pixels decoded.
function frameFor({ image, size, name }) {
  if (!loaded.has(image)) {
    const frame = frameOf(size, `api/images/${image}/pixels`, name);
    loaded.set(image, frame.firstChild.decode().then(() => frame, () => {
      loaded.delete(image);
      return null;
    }));
  }
  return loaded.get(image);
}

const unanswered = (step) => state[step].filter((question) => question.answer === null);
const isEdited = () =>
  Boolean(now.editor) && JSON.stringify(now.editor.boxes) !== JSON.stringify(now.image.saved ?? now.image.guesses);

function prefetch() {
  const coming = [now.question, ...unanswered(now.step), ...unanswered("check")].slice(0, PREFETCH + 2);
  for (const image of loaded.keys()) if (!coming.some((question) => question.image === image)) loaded.delete(image);
  coming.forEach(frameFor);
}

// The first open question of this step or the next.
async function goOn(step = "fix") {
  const open = [step, "check"].find((name) => unanswered(name).length);
  await (open ? ask(open, unanswered(open)[0]) : showResult());
}

// `boxes` are shown in place of the image's own, when an answer is taken back.
async function ask(step, question, boxes) {
  const [frame, image] = await Promise.all([frameFor(question), step === "fix" && request("GET", `images/${question.image}`)]);
  const editor = image ? new Editor(viewport, image, boxes ?? image.saved ?? image.guesses, state.classes, question.class ?? 0, showControls) : null;
  now = { step, question, image, editor, seen: Boolean(frame) };
  showStep();
  byId("name").textContent = question.name;
  showQuestion();
  showControls();
  viewport.show(frame ?? frameOf(question.size), editor);
  if (editor) {
    editor.draw();
  } else {
    drawBoxes(viewport.frame, [{ box: question.box, colour: state.classes[question.class].colour, kind: "asked" }]);
    viewport.closeIn(question.box, 0.3, 3);
  }
  prefetch();
  if (!frame) throw new Error(`${question.name} cannot be shown. Skip it, or reload the page.`);
}

function coloured(node, column) {
  node.style.setProperty("--colour", state.classes[column].colour);
  return node;
}

// An answer about a picture is about all classes. A few are all named, and of many the one that it was chosen for.
function showQuestion() {
  const [column, all] = [now.question.class ?? 0, [...state.classes.keys()]];
  const name = (column) => coloured(element("mark", "", state.classes[column].name), column);
  if (!now.editor) return byId("question").replaceChildren("Is this box on one ", name(column), "?");
  const others = all.length > MAX_NAMED ? [] : all.filter((other) => other !== column);
  const listed = others.flatMap((other, place) => [place === others.length - 1 ? " and " : ", ", name(other)]);
  const rest = all.length > MAX_NAMED ? ", and every object of the other classes," : "";
  byId("question").replaceChildren("Give every ", name(column), ...listed, `${rest} one tight box`);
}

function hint() {
  const { editor, image } = now;
  if (!editor) return ["", "Say yes if it holds about the whole object and little else. Say no to a part, a group or something else."];
  const names = (columns) => columns.map((column) => state.classes[column].name).join(", ");
  const boxed = [...new Set(editor.boxes.map((box) => box.class))];
  const [missing, extra] = [image.tags.filter((column) => !boxed.includes(column)), boxed.filter((column) => image.absent.includes(column))];
  if (missing.length) return ["conflict", `The tags have ${names(missing)}. Without a box, your answer says that there is none.`];
  if (extra.length) return ["conflict", `The tags do not have ${names(extra)}. Your box will win over them.`];
  if (editor.cycle?.point) return ["", "Click again for another outline, or drag an edge."];
  if (editor.box) return ["", "Drag the box or an edge, choose another class, or delete it."];
  return ["", `Drag to draw a box${image.candidates.length ? ", or click an object to outline it" : ""}. Click a box to change it.`];
}

function showControls() {
  const { editor, image, question, seen } = now;
  const [tone, text] = hint();
  byId("hint").className = `note ${tone}`;
  if (byId("hint").textContent !== text) byId("hint").textContent = text;
  byId("undo").disabled = !editor?.history.length && !undoable.length;
  for (const id of ["accept", "yes", "no"]) byId(id).disabled = !seen;
  byId("withdraw").hidden = !image?.saved;
  byId("skip").hidden = Boolean(image?.saved) || !question.id;
  if (!editor) return;
  byId("remove").disabled = !editor.box;
  byId("outline").disabled = !editor.box || !image.candidates.length;
  byId("clear").disabled = !editor.boxes.length;
  byId("accept").firstChild.textContent = !editor.boxes.length ? "Nothing here " : isEdited() ? "Save " : "All are right ";
  byId("class").value = editor.column;
  byId("classes").querySelectorAll("button").forEach((chip, column) => (chip.ariaPressed = column === editor.column));
}

function showStep() {
  for (const step of ["fix", "check", "result"]) byId(`step-${step}`).ariaCurrent = step === now.step ? "step" : null;
  for (const step of ["fix", "check"]) {
    const [button, total] = [byId(`step-${step}`), state[step].length];
    const done = total - unanswered(step).length;
    button.hidden = !total;
    button.querySelector("output").value = `${done}/${total}`;
    Object.assign(button.querySelector("progress"), { max: total || 1, value: done });
  }
  for (const node of document.querySelectorAll("[data-step]")) node.hidden = node.dataset.step !== now.step;
  byId("work").hidden = now.step === "result";
  byId("result").hidden = now.step !== "result";
}

async function showResult() {
  const result = await request("GET", "result");
  now = { step: "result" };
  showStep();
  const nLeft = unanswered("fix").length + unanswered("check").length;
  byId("outcome").textContent = nLeft ? `The result so far, with ${counted(nLeft, "question")} to go` : "All questions are answered";
  // The server escapes every name in this, as it does for the report.
  byId("verdicts").innerHTML = result.html;
  byId("export").textContent = result.export;
  byId("undo-last").disabled = !undoable.length;
  byId("boxed").hidden = !result.boxed.length;
  byId("cards").replaceChildren(...result.boxed.map((image) => {
    const marks = image.saved.map(({ class: column, box }) => ({ box, kind: "", colour: state.classes[column].colour, label: state.classes[column].name }));
    const card = cardOf({ ...image, source: `api/images/${image.image}/thumbnail` }, marks, [], () => act(() => ask("fix", image)));
    card.querySelector("img").loading = "lazy";
    return card;
  }));
}

// Send an answer, note the request that takes it back, and only then move on.
async function answer(path, body, opposite) {
  const { step, question, editor } = now;
  try {
    state = await request("PUT", path, body);
  } catch (error) {
    if (error.status === 409) await catchUp();
    throw error;
  }
  undoable.push({ path, body: opposite, step, question, boxes: editor?.boxes });
  keepUndoable();
  await (question.id ? goOn(step) : showResult());
}

// Another tab has answered. A picture is shown with that tab's boxes.
async function catchUp() {
  state = await request("GET", "questions");
  await (now.editor ? ask("fix", now.question) : goOn(now.step));
}

function saveBoxes(boxes) {
  const { saved } = now.image;
  return answer(`images/${now.question.image}/boxes`, { boxes, was: saved }, { boxes: saved, was: boxes });
}

const judge = (accepted) => answer(`checks/${now.question.id}`, { accepted, was: null }, { accepted: null, was: accepted });
const skip = () => answer(`skips/${now.question.id}`, { skipped: true }, { skipped: false });

async function undo() {
  if (now.editor?.history.length) return now.editor.undo();
  if (!undoable.length) return;
  const { path, body, step, question, boxes } = undoable.at(-1);
  const forget = () => {
    undoable.pop();
    keepUndoable();
  };
  state = await request("PUT", path, body).catch((error) => {
    if (error.status === 409) forget();
    throw error;
  });
  forget();
  await ask(step, question, boxes);
}

function toggleZoom() {
  const box = now.editor ? now.editor.box : now.question.box;
  if (viewport.zoom > 1 || !box) viewport.fit();
  else viewport.closeIn(box, 0.7);
}

const zoomBy = (factor) => viewport.zoomBy(factor, now.editor?.box && centreOf(now.editor.box));

async function openStep(step) {
  if (isEdited() && !confirm("Your changes to this picture are not saved. Leave it?")) return;
  state = await request("GET", "questions");
  await (step !== "result" && unanswered(step).length ? goOn(step) : showResult());
}

const BUTTONS = {
  accept: () => act(() => saveBoxes(now.editor.boxes)),
  withdraw: () => act(() => saveBoxes(null)),
  yes: () => act(() => judge(true)),
  no: () => act(() => judge(false)),
  skip: () => act(skip),
  undo: () => act(undo),
  "undo-last": () => act(undo),
  remove: () => now.editor.remove(),
  outline: () => now.editor.nextOutline(),
  clear: () => now.editor.clear(),
  "zoom-in": () => zoomBy(1.5),
  "zoom-out": () => zoomBy(1 / 1.5),
  "zoom-fit": () => viewport.fit(),
  help: () => byId("keys").showModal(),
  "step-fix": () => act(() => openStep("fix")),
  "step-check": () => act(() => openStep("check")),
  "step-result": () => act(() => openStep("result")),
  more: () => act(async () => {
    state = await request("POST", "more", {});
    if (!unanswered("fix").length) throw new Error("There are no more pictures to put right.");
    await goOn();
  }),
};
const BUTTON_KEYS = {
  enter: "accept", y: "yes", n: "no", s: "skip", delete: "remove", backspace: "remove", o: "outline", x: "clear",
  "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", 0: "zoom-fit", "?": "help",
};
const EDITOR_KEYS = {
  j: (editor) => editor.selectNext(1),
  k: (editor) => editor.selectNext(-1),
  b: (editor) => editor.addInMiddle(),
  c: () => byId("class").checkVisibility() ? byId("class").focus() : now.editor.setClass((now.editor.column + 1) % state.classes.length),
  escape: (editor) => editor.select(-1),
};
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };

// The function that a key stands for just now, if any.
function keyAction(event) {
  const [key, { editor }] = [event.key.toLowerCase(), now];
  const modified = event.ctrlKey || event.metaKey;
  if (event.altKey || (modified && (key !== "z" || event.shiftKey))) return null;
  if (modified || key === "u") return event.repeat ? null : BUTTONS.undo;
  if (key === "enter" && event.target.matches("button")) return null;
  const button = byId(BUTTON_KEYS[key]);
  // A held key answers once.
  if (button) return button.checkVisibility() && (!event.repeat || button.id.startsWith("zoom")) && (() => button.click());
  if (!now.question) return null;
  if (key === "z") return toggleZoom;
  if (key === "h") return () => byId("stage").classList.add("bare");
  if (ARROWS[key] && editor?.box) return () => editor.nudge(ARROWS[key], event.shiftKey);
  if (ARROWS[key]) return () => viewport.panBy(ARROWS[key].map((sign) => -60 * sign));
  if (editor && /^[1-9]$/.test(key) && key <= state.classes.length) return () => editor.setClass(key - 1);
  return editor && EDITOR_KEYS[key] && (() => EDITOR_KEYS[key](editor));
}

document.onkeydown = (event) => {
  if (byId("keys").open || busy || now.editor?.gesture) return;
  const leave = ["Enter", "Escape"].includes(event.key) && (() => event.target.blur());
  const action = event.target === byId("class") ? leave : keyAction(event);
  if (!action) return;
  event.preventDefault();
  action();
};
document.onkeyup = window.onblur = () => byId("stage").classList.remove("bare");
// A clicked button gives the keys back, so that Enter saves and does not press it again.
document.onclick = (event) => event.detail && event.target.closest("button")?.blur();
byId("keys").onclose = byId("stage").onmousedown = () => document.activeElement.blur();
window.onbeforeunload = (event) => isEdited() ? event.preventDefault() : undefined;
for (const [id, action] of Object.entries(BUTTONS)) byId(id).onclick = action;
byId("class").onchange = ({ target }) => now.editor.setClass(Number(target.value));

act(async () => {
  state = await request("GET", "questions");
  state.classes.forEach(({ name }, column) => {
    byId("class").add(new Option(name, column));
    if (column >= MAX_CHIPS) return;
    const chip = Object.assign(coloured(element("button"), column), { type: "button", onclick: () => now.editor.setClass(column) });
    chip.append(element("span", "swatch"), `${name} `, element("kbd", "", column + 1));
    byId("classes").append(chip);
  });
  byId("class").hidden = state.classes.length <= MAX_CHIPS;
  await goOn();
});
