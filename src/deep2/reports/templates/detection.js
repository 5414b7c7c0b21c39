"use strict";

// Times are rounded to a millisecond, and a seek must land inside the frame that they name.
const INTO_FRAME_S = 0.002;

const element = (id) => document.getElementById(id);
const [player, timeline] = [element("player"), element("timeline")];
const cards = [...document.querySelectorAll(".finding")];
const marks = [...timeline.querySelectorAll(".mark")];
const times = cards.map((card) => Number(card.dataset.time));
// The overlay holds only the part that was scored, so the player's clock starts at `start`.
const [start, end] = [Number(timeline.dataset.start), Number(timeline.dataset.end)];

let current = -1;

const now = () => start + player.currentTime;

function showTime() {
  const parts = [now() / 60, now() % 60].map((n) => String(Math.floor(n)).padStart(2, "0"));
  element("now").textContent = parts.join(":");
  element("cursor").style.left = `${(100 * player.currentTime) / (end - start)}%`;
}

function seek(seconds) {
  player.currentTime = Math.max(0, seconds - start);
  showTime();
}

function jump(place) {
  if (!cards[place]) return;
  for (const group of [cards, marks]) {
    group[current]?.classList.remove("current");
    group[place].classList.add("current");
  }
  current = place;
  cards[place].scrollIntoView({ block: "nearest" });
  seek(times[place] + INTO_FRAME_S);
}

// Several findings may begin at once, so steps count from the chosen one while it is on screen.
const isAtCurrent = () => now() >= times[current] && now() < times[current] + 1;
const playedPast = (time) => player.currentTime > 0 && time < now();

function next() {
  const ahead = times.findIndex((time) => !playedPast(time));
  jump(isAtCurrent() ? current + 1 : ahead);
}

function previous() {
  jump(isAtCurrent() ? current - 1 : times.findLastIndex(playedPast));
}

const KEYS = {
  arrowright: next,
  n: next,
  arrowleft: previous,
  p: previous,
  home: () => jump(0),
  end: () => jump(cards.length - 1),
  " ": () => (player.paused ? player.play().catch(() => {}) : player.pause()),
};

// Before the player and the buttons get them, since those have their own use for these keys.
function onKey(event) {
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  event.stopPropagation();
  if (event.type === "keydown") action();
}

for (const type of ["keydown", "keyup"]) addEventListener(type, onKey, true);
cards.forEach((card, place) => card.addEventListener("click", () => jump(place)));
timeline.addEventListener("click", (event) => {
  const { left, width } = timeline.getBoundingClientRect();
  if (marks.includes(event.target)) jump(marks.indexOf(event.target));
  else seek(start + ((event.clientX - left) / width) * (end - start));
});
player.addEventListener("timeupdate", showTime);
