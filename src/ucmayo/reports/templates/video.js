"use strict";
// Plays the report's pictures, and keeps a reader's grades until they are saved as a table.
const PICTURE_MS = 400;
const byId = (id) => document.getElementById(id);
const lanes = byId("lanes");
const pictures = [...byId("reel").children];
const times = pictures.map((picture) => Number(picture.dataset.time));
const gradeButtons = [...document.querySelectorAll("[data-grade]")];
const { video, recording } = byId("player").dataset;
const storageKey = `ucmayo ${recording}`;
let grades = {}; // by "part,frame"
let current = 0;
let timer = null;
let isKept = true;

try {
  grades = JSON.parse(localStorage.getItem(storageKey)) ?? {};
} catch {
  // A browser may deny storage to a page on disk. Leaving it then asks first.
}

function show(place) {
  pictures[current].hidden = true;
  current = Math.min(Math.max(place, 0), pictures.length - 1);
  const picture = pictures[current];
  const count = Object.keys(grades).length;
  picture.hidden = false;
  byId("caption").textContent = picture.alt;
  byId("cursor").style.left = `${(100 * times[current]) / lanes.dataset.length}%`;
  byId("count").textContent = `${count} graded`;
  byId("save").disabled = !count;
  for (const button of gradeButtons) {
    button.setAttribute("aria-pressed", button.dataset.grade === grades[picture.dataset.place]);
  }
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function playOrPause() {
  if (timer) return pause();
  if (current === pictures.length - 1) show(0);
  byId("play").textContent = "Pause";
  timer = setInterval(() => (current < pictures.length - 1 ? show(current + 1) : pause()), PICTURE_MS);
}

function goTo(place) {
  pause();
  show(place);
}

function goToTime(seconds) {
  const distances = times.map((time) => Math.abs(time - seconds));
  goTo(distances.indexOf(Math.min(...distances)));
}

function mark(grade) {
  // While it plays, the picture may have changed since the reader judged it.
  if (timer) return pause();
  const { place } = pictures[current].dataset;
  if (grade === null) delete grades[place];
  else grades[place] = grade;
  try {
    localStorage.setItem(storageKey, JSON.stringify(grades));
  } catch {
    isKept = false;
  }
  show(current);
}

function save() {
  const cell = `"${video.replaceAll('"', '""')}"`;
  const rows = Object.entries(grades).map(
    ([place, grade]) => `${cell},${recording},${place},${grade === "n" ? ",0" : `${grade},1`}`,
  );
  const text = ["video_id,recording,part,frame,mayo,informative", ...rows, ""].join("\n");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = `corrections-${recording}.csv`;
  link.click();
  isKept = true;
}

const actions = new Map([
  ["arrowleft", () => goTo(current - 1)],
  ["arrowright", () => goTo(current + 1)],
  [" ", playOrPause],
  ["delete", () => mark(null)],
  ["backspace", () => mark(null)],
  ...gradeButtons.map(({ dataset: { grade } }) => [grade, () => mark(grade)]),
]);

document.addEventListener("keydown", (event) => {
  const action = actions.get(event.key.toLowerCase());
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
lanes.addEventListener("click", (event) => {
  const { left, width } = lanes.getBoundingClientRect();
  goToTime(((event.clientX - left) / width) * lanes.dataset.length);
});
for (const figure of document.querySelectorAll("figure[data-time]")) {
  figure.addEventListener("click", () => {
    goToTime(Number(figure.dataset.time));
    byId("player").scrollIntoView({ block: "nearest" });
  });
}
for (const button of gradeButtons) {
  const isPressed = () => button.getAttribute("aria-pressed") === "true";
  button.addEventListener("click", () => mark(isPressed() ? null : button.dataset.grade));
}
byId("back").addEventListener("click", () => goTo(current - 1));
byId("next").addEventListener("click", () => goTo(current + 1));
byId("play").addEventListener("click", playOrPause);
byId("save").addEventListener("click", save);
addEventListener("beforeunload", (event) => isKept || event.preventDefault());
show(0);
