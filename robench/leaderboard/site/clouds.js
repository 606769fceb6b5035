"use strict";

const { views, clouds } = JSON.parse(document.getElementById("cloud-data").textContent);
const [viewChoice, sampleChoice] = ["view", "sample"].map((id) => document.getElementById(id));
const figures = [...document.querySelectorAll(".pair figure")];
const KEYS = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] };
const KINDS = ["kept", "moved", "added", "dropped"];
const camera = { turn: 0.6, tilt: 0.4 };
let shown = [];

/** Points as [x, y, z, kind], from 16-bit ten-thousandths. */
function unpack(text, kind) {
  const bytes = new DataView(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
  const at = (offset) => bytes.getInt16(offset, true) / 1e4;
  const point = (_, index) => [at(6 * index), at(6 * index + 2), at(6 * index + 4), kind];
  return Array.from({ length: bytes.byteLength / 6 }, point);
}

function paint() {
  const [a, b, c, d] = [camera.turn, camera.tilt].flatMap((t) => [Math.cos(t), Math.sin(t)]);
  shown.forEach((points, side) => {
    const canvas = figures[side].querySelector("canvas");
    const size = (canvas.width = canvas.height = canvas.clientWidth * devicePixelRatio);
    const pen = canvas.getContext("2d");
    const colours = {};
    for (const item of figures[side].querySelectorAll("li")) {
      colours[item.className] = getComputedStyle(item, "::before").backgroundColor;
    }
    const seen = points.map(([x, y, z, kind]) => {
      const near = x * b - y * a;
      return [x * a + y * b, z * c - near * d, z * d + near * c, kind];
    });
    for (const [right, up, near, kind] of seen.sort((p, q) => p[2] - q[2])) {
      pen.fillStyle = colours[kind];
      pen.globalAlpha = Math.min(1, Math.max(0.2, 0.7 + 0.4 * near));
      pen.beginPath();
      const radius = size / (kind === "kept" || kind === "moved" ? 230 : 150);
      pen.arc(size * (0.5 + 0.44 * right), size * (0.5 - 0.44 * up), radius, 0, 2 * Math.PI);
      pen.fill();
    }
  });
}

function turn(right, down) {
  camera.turn -= right / 100;
  camera.tilt = Math.max(-1.57, Math.min(1.57, camera.tilt + down / 100));
  paint();
}

function showSample() {
  const { keys, right } = views[viewChoice.selectedIndex].samples[sampleChoice.selectedIndex];
  shown = [{ kept: clouds[keys[0]] }, clouds[keys[1]]].map((parts, side) => {
    const kinds = KINDS.map((kind) => [kind, parts[kind]]).filter(([, text]) => text);
    const groups = kinds.map(([kind, text]) => unpack(text, kind));
    const items = kinds.map(([kind], place) => {
      const textContent = `${groups[place].length} ${side ? kind : "points"}`;
      return Object.assign(document.createElement("li"), { className: kind, textContent });
    });
    figures[side].querySelector("ul").replaceChildren(...items);
    Object.assign(figures[side].querySelector(".tag"), {
      className: `tag ${right[side] ? "good" : "warn"}`,
      textContent: right[side] ? "classed right" : "classed wrong",
    });
    return groups.flat();
  });
  paint();
}

function showView() {
  const before = sampleChoice.value;
  const names = views[viewChoice.selectedIndex].samples.map(({ name }) => name);
  sampleChoice.replaceChildren(...names.map((name) => new Option(name, name)));
  sampleChoice.selectedIndex = Math.max(0, names.indexOf(before));
  showSample();
}

for (const canvas of document.querySelectorAll(".pair canvas")) {
  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    if (canvas.hasPointerCapture(event.pointerId)) turn(event.movementX, event.movementY);
  });
  canvas.addEventListener("keydown", (event) => {
    if (!(event.key in KEYS)) return;
    event.preventDefault();
    turn(...KEYS[event.key]);
  });
}
viewChoice.append(...views.map(({ name }) => new Option(name)));
viewChoice.addEventListener("change", showView);
sampleChoice.addEventListener("change", showSample);
addEventListener("resize", paint);
addEventListener("themed", paint);
showView();
