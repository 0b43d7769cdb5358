"use strict";
// Whatever came from the user's data is only ever set as text or as a value, never parsed as HTML.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const REMOVE = "(remove)";

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

// Samples

function content(sample) {
  if (sample.text !== undefined) return make("p", { className: "text", dir: "auto" }, sample.text);
  if (!sample.picture) return null;
  const image = make("img", { src: sample.picture, alt: sample.name });
  image.onload = () => image.classList.toggle("pixels", image.naturalWidth <= 48);
  return image;
}

function card(sample, answered, className = "sample card") {
  const line = (words, value, rest) => make("div", {}, `${words} `, make("b", {}, value || "nothing"), rest);
  const sure = answered === "Answer" && "confidence" in sample && `, ${(100 * sample.confidence).toFixed(0)}%`;
  const where = [sample.name.split(/[\\/]/).slice(-2).join("/"), sample.split].filter(Boolean).join(" · ");
  return make(
    "div",
    { className },
    content(sample),
    make("div", {}, line("Labelled", sample.label), answered && line(answered, sample.answer, sure)),
    make("small", { title: sample.name }, where),
  );
}

function view(title, numbers) {
  byId("viewer-title").textContent = title;
  byId("viewer-list").replaceChildren(...numbers.map((number) => card(data.samples[number], "Answer")));
  byId("viewer").showModal();
}

byId("viewer").onclick = (event) => {
  if (event.target === byId("viewer")) event.target.close(); // the backdrop
};

for (const button of document.querySelectorAll("[data-confusion]")) {
  button.onclick = () => {
    const { confusion, count } = button.dataset;
    const [given, answer] = confusion.split(":").map((number) => data.classes[number]);
    const numbers = data.confusions[confusion];
    const title =
      answer === undefined ? `Labelled ${given}, but missed`
      : given === undefined ? `Wrongly taken for ${answer}`
      : given === answer ? `Rightly taken for ${answer}`
      : `Labelled ${given}, but taken for ${answer}`;
    view(numbers.length < count ? `${title} (${numbers.length} of ${count})` : title, numbers);
  };
}

// Corrections

const applied = new Map(data.corrections.map(([name, given, correction, text]) => [name, { given, correction, text }]));
const corrections = new Map(applied);
const editors = []; // a sample may be both a suspect and a copy
let unsaved = false;
window.onbeforeunload = (event) => {
  if (unsaved) event.preventDefault();
};
const labels = new Set([...data.classes, REMOVE]);
byId("class-names").append(...data.classes.map((value) => make("option", { value })));

function correctable(sample, suggestion, className) {
  const element = card(sample, suggestion && "Perhaps", className);
  const earlier = applied.get(sample.name);
  const input = make("input", { placeholder: "Correct label", ariaLabel: `The correct label of ${sample.name}` });
  input.setAttribute("list", "class-names");
  const show = () => {
    const entry = corrections.get(sample.name);
    const correction = entry === earlier ? "" : entry.correction;
    if (input.value.trim() !== correction) input.value = correction;
    input.setCustomValidity(!correction || data.multiLabel || labels.has(correction) ? "" : "No such class");
    element.classList.toggle("corrected", Boolean(correction));
  };
  editors.push(show);
  show();
  input.oninput = () => {
    const correction = input.value.trim();
    if (correction) corrections.set(sample.name, { given: earlier?.given ?? sample.label, correction, text: sample.text });
    else if (earlier) corrections.set(sample.name, earlier);
    else corrections.delete(sample.name);
    editors.forEach((update) => update());
    unsaved = corrections.size > 0;
    byId("save").textContent = `Save corrections (${corrections.size})`;
    byId("save").hidden = !corrections.size;
  };
  const choice = (words, value) => {
    const onclick = () => {
      input.value = input.value === value ? "" : value;
      input.oninput();
    };
    return make("button", { className: "plain", onclick }, words);
  };
  const choices = [suggestion && choice("Accept", suggestion), choice("Leave out", REMOVE)];
  element.append(input, make("div", { className: "choices" }, ...choices));
  return element;
}

byId("save").onclick = () => {
  const cell = (text) => `"${text.replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"`; // never a formula
  const rows = [...corrections].map(([name, { given, correction, text = "" }]) => [name, given, correction, text].map(cell));
  const file = new Blob(["\ufeff", ["sample,given_label,correction,text", ...rows, ""].join("\r\n")], { type: "text/csv" });
  make("a", { href: URL.createObjectURL(file), download: "corrections.csv" }).click();
  unsaved = false;
};

if (data.suspects.length) {
  const waiting = data.suspects.map((number) => data.samples[number]);
  (byId("more-suspects").onclick = () => {
    const next = waiting.splice(0, 12);
    byId("suspect-list").append(...next.map((sample) => correctable(sample, sample.answer || "(none)")));
    byId("more-suspects").hidden = !waiting.length;
  })();
}

for (const group of data.duplicates) {
  const copies = group.map((number) => correctable(data.samples[number], "", "sample"));
  byId("duplicate-list").append(make("div", { className: "card copies" }, ...copies));
}

// The map

const PALETTE = "#2b7bd6 #f08a1c #2aa665 #de3f45 #9061d0 #96613f #e668b7 #7b8594 #b5b21c #1cb8c9".split(" ");
const colour = (kind) => PALETTE[kind] ?? `hsl(${(kind * 137.508) % 360} 65% ${40 + 10 * (kind % 3)}%)`;

function showMap(canvas) {
  const context = canvas.getContext("2d");
  const points = data.points.map(([x, y, kind, number]) => ({ x, y, kind, number, sample: data.samples[number] }));
  const camera = { x: 0.5, y: 0.5, zoom: 1 };
  let chosen = null;
  let frame = 0;
  let drawn = []; // what a click can hit, topmost last

  const redraw = () => (frame ||= requestAnimationFrame(draw));
  const spans = () => [canvas.clientWidth, canvas.clientHeight].map((side) => (side - 50) * camera.zoom);

  function draw() {
    frame = 0;
    const { clientWidth: width, clientHeight: height } = canvas;
    const [across, down] = spans();
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    context.scale(devicePixelRatio, devicePixelRatio);
    const dots = points
      .filter(({ kind }) => chosen === null || kind === chosen)
      .filter(({ sample }) => !byId("only-mistakes").checked || sample.answer !== sample.label)
      .map((point) => ({ point, x: width / 2 + (point.x - camera.x) * across, y: height / 2 + (point.y - camera.y) * down }))
      .filter(({ x, y }) => x > -60 && y > -60 && x < width + 60 && y < height + 60);
    for (const { point, x, y } of dots) {
      context.fillStyle = colour(point.kind);
      context.beginPath();
      context.arc(x, y, width < 500 ? 2.2 : 3.2, 0, 7);
      context.fill();
    }
    // Pictures and texts go wherever they do not crowd one another, so zooming in reveals more.
    const side = Math.min(width / 14, Math.max(28, 560 / Math.sqrt(points.length))) * camera.zoom ** 0.3;
    const boxes = [];
    context.font = "12px system-ui, sans-serif";
    for (const { point, x, y } of dots) {
      const { picture, text } = point.sample;
      if (!picture && !text) continue;
      const words = text && (text.length > 28 ? `${text.slice(0, 27)}…` : text);
      const [w, h] = picture ? [side, side] : [context.measureText(words).width + 8, 18];
      const gap = picture ? 6 : 44 / camera.zoom + 4;
      const crowds = (box) => Math.abs(box.x - x) < (box.w + w) / 2 + gap && Math.abs(box.y - y) < (box.h + h) / 2 + gap;
      if (boxes.some(crowds) || (text && (x < w / 2 || x > width - w / 2))) continue;
      boxes.push({ point, x, y, w, h });
      context.fillStyle = colour(point.kind);
      context.fillRect(x - w / 2 - 2, y - h / 2 - 2, w + 4, h + 4);
      if (picture) {
        point.image ??= make("img", { src: picture, onload: redraw });
        context.imageSmoothingEnabled = point.image.naturalWidth > side / 2;
        if (point.image.complete) context.drawImage(point.image, x - w / 2, y - h / 2, w, h);
      } else {
        context.fillStyle = "#fff";
        context.fillRect(x - w / 2, y - h / 2, w, h);
        context.fillStyle = "#1c2330";
        context.fillText(words, x - w / 2 + 4, y + 4);
      }
    }
    drawn = [dots, boxes];
  }

  function move(right, down) {
    const reach = 0.5 / camera.zoom;
    const [across, tall] = spans();
    camera.x = Math.min(Math.max(camera.x - right / across, reach), 1 - reach);
    camera.y = Math.min(Math.max(camera.y - down / tall, reach), 1 - reach);
    redraw();
  }

  function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
    const before = camera.zoom;
    camera.zoom = Math.min(Math.max(before * factor, 1), 60);
    canvas.classList.toggle("zoomed", camera.zoom > 1);
    const shift = 1 - camera.zoom / before; // keeps what is under (x, y) in its place
    move(shift * (x - canvas.clientWidth / 2), shift * (y - canvas.clientHeight / 2));
  }

  function open(x, y) {
    const [dots, boxes] = drawn;
    const distance = (dot) => Math.hypot(dot.x - x, dot.y - y);
    const hit =
      boxes.find((box) => Math.abs(box.x - x) <= box.w / 2 && Math.abs(box.y - y) <= box.h / 2) ??
      dots.filter((dot) => distance(dot) < 14).sort((a, b) => distance(a) - distance(b))[0];
    if (hit) view("On the map", [hit.point.number]);
  }

  const fingers = new Map();
  let travelled = 0;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    fingers.set(event.pointerId, [event.offsetX, event.offsetY]);
    travelled = 0;
  };
  canvas.onpointermove = ({ pointerId, offsetX: x, offsetY: y }) => {
    if (!fingers.has(pointerId)) return;
    const [lastX, lastY] = fingers.get(pointerId);
    const other = [...fingers].find(([id]) => id !== pointerId)?.[1];
    fingers.set(pointerId, [x, y]);
    travelled += Math.hypot(x - lastX, y - lastY);
    if (!other) return move(x - lastX, y - lastY);
    zoom(Math.hypot(x - other[0], y - other[1]) / (Math.hypot(lastX - other[0], lastY - other[1]) || 1), ...other);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => fingers.delete(event.pointerId);
  let opening = 0; // a click waits to see whether it is half of a double one
  canvas.onclick = ({ offsetX, offsetY, detail }) => {
    clearTimeout(opening);
    if (detail > 1) zoom(2, offsetX, offsetY);
    else if (travelled < 6) opening = setTimeout(open, 250, offsetX, offsetY);
  };
  canvas.onwheel = (event) => {
    if (!event.ctrlKey && camera.zoom === 1) return; // the page scrolls past a map that is not in use
    event.preventDefault();
    zoom(Math.exp(-Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 100, 0.25)), event.offsetX, event.offsetY);
  };
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
    if (!step) return;
    event.preventDefault();
    move(...step);
  };
  byId("zoom-in").onclick = () => zoom(1.6);
  byId("zoom-out").onclick = () => zoom(1 / 1.6);
  byId("only-mistakes").onchange = redraw;

  const kinds = [...new Set(points.map(({ kind }) => kind))].sort((a, b) => a - b);
  const keys = kinds.length > 30 ? [] : kinds.map((kind) => {
    const onclick = () => {
      chosen = chosen === kind ? null : kind;
      keys.forEach((key, index) => (key.ariaPressed = String(kinds[index] === chosen)));
      redraw();
    };
    const dot = make("i", { style: `color:${colour(kind)}` });
    return make("button", { onclick, ariaPressed: "false" }, dot, data.classes[kind] ?? "no label");
  });
  byId("map-legend").append(...keys);
  new ResizeObserver(redraw).observe(canvas);
}

if (data.points.length) showMap(byId("map-canvas"));
