"use strict";

const LEAD_IN_S = 1;

const element = (id) => document.getElementById(id);
const [player, timeline] = [element("player"), element("timeline")];
const cards = [...document.querySelectorAll(".finding")];
const marks = [...element("marks").children];
const [bests, firsts, lasts] = ["time", "first", "last"].map((name) =>
  cards.map((card) => Number(card.dataset[name])),
);
// The overlay holds only the part that was scored, so the player's clock starts at `start`.
const page = JSON.parse(element("page").textContent);
const { start } = page;
// The second at which each frame starts, and the last one's end. Frames may differ in length.
let steps = 0;
const edges = [0, ...page.frameSteps.split(",")].map((n) => start + (steps += Number(n)) / page.stepsPerSecond);
const [end, frameCount] = [edges.at(-1), edges.length - 1];
const frameSeconds = (end - start) / frameCount;
const answers = new Answers(`deep2:${page.key}`, showAnswers, warn);

let current = -1;

const now = () => start + player.currentTime;
const inVideo = (place) => Math.max(0, Math.min(frameCount - 1, place));
const frameInView = () => inVideo(edges.findLastIndex((edge) => edge <= now() + 1 / page.stepsPerSecond));

function clock(seconds) {
  const whole = Math.floor(seconds + 5e-4);
  return [Math.floor(whole / 60), whole % 60].map((n) => String(n).padStart(2, "0")).join(":");
}

function showTime() {
  element("now").textContent = clock(now());
  element("cursor").style.left = `${(100 * player.currentTime) / (end - start)}%`;
  element("play").textContent = player.paused ? "Play" : "Pause";
}

function seek(seconds) {
  player.currentTime = Math.max(0, seconds - start);
  showTime();
}

const play = () => player.play().catch(() => {});
const playOrPause = () => (player.paused ? play() : player.pause());

// Stops on the frame that the finding's card shows.
function jump(place) {
  if (!cards[place]) return;
  for (const group of [cards, marks]) {
    group[current]?.classList.remove("current");
    group[place].classList.add("current");
  }
  current = place;
  cards[place].scrollIntoView({ block: "nearest" });
  player.pause();
  seek(bests[place]);
  showAnswers();
}

// Findings overlap in time, so steps count from the chosen one while the player is near it.
const isAtCurrent = () =>
  now() >= firsts[current] - LEAD_IN_S - frameSeconds &&
  now() <= lasts[current] + Math.max(LEAD_IN_S, frameSeconds);
const playedPast = (time) => player.currentTime > 0 && time < now();

function next() {
  jump(isAtCurrent() ? current + 1 : firsts.findIndex((time) => !playedPast(time)));
}

function previous() {
  jump(isAtCurrent() ? current - 1 : firsts.findLastIndex(playedPast));
}

function replay() {
  if (current < 0) jump(0);
  if (current >= 0) seek(firsts[current] - LEAD_IN_S);
  play();
}

function step(frames) {
  player.pause();
  const place = inVideo(frameInView() + frames);
  seek((edges[place] + edges[place + 1]) / 2);
}

function changeSpeed() {
  player.playbackRate = player.playbackRate === 1 ? 0.5 : 1;
  element("slow").ariaPressed = player.playbackRate !== 1;
}

// A finding's answer is `polyp 2`, `not a polyp` or none. Findings of one polyp share its number,
// so no answer depends on another, and changing one leaves the rest true.
const NOT_A_POLYP = "not a polyp";
const LANDMARKS = ["caecum", "end"];
const items = cards.map((_, place) => `finding ${place + 1}`);
const findingAnswers = () => items.map((item) => answers.get(item));
const numberIn = (answer) => Number(answer.split(" ")[1]);
const isPolyp = (answer) => answer.startsWith("polyp");
const polypsIn = (given) => [...new Set(given.filter(isPolyp).map(numberIn))].sort((a, b) => a - b);
const markedSecond = (name) => edges[numberIn(answers.get(name)) - page.firstFrame];

function warn(text) {
  element("warning").textContent = text;
  element("warning").hidden = false;
}

function answerFinding(answer) {
  if (current < 0) return;
  answers.set(items[current], answer);
  // The player may have gone on to another finding's box, so show which one was answered.
  if (!isAtCurrent()) jump(current);
  showAnswers();
}

function newPolyp() {
  const given = findingAnswers();
  const taken = polypsIn(given.filter((_, place) => place !== current));
  if (isPolyp(given[current] ?? "") && !taken.includes(numberIn(given[current]))) return;
  let number = 1;
  while (taken.includes(number)) number += 1;
  answerFinding(`polyp ${number}`);
}

function sameAs(number) {
  if (polypsIn(findingAnswers()).includes(number)) answerFinding(`polyp ${number}`);
}

function markLandmark(name) {
  const frame = `frame ${page.firstFrame + frameInView()}`;
  answers.set(name, answers.get(name) === frame ? "" : frame);
  showAnswers();
}

function forget() {
  if (!confirm("Clear every answer and mark of this video in this browser? Saved files stay.")) return;
  for (const [name] of answers.entries()) answers.set(name, "");
  showAnswers();
}

function save() {
  const rows = [...items, ...LANDMARKS].map((item) => [page.cell, page.key, item, answers.get(item)]);
  saveTable(page.file, [["video_id", "findings_key", "item", "answer"], ...rows]);
}

function sameButton(number, given) {
  const [button, key] = ["button", "kbd"].map((tag) => document.createElement(tag));
  key.textContent = number;
  button.append(number < 10 ? key : "", `Polyp ${number}`);
  button.title = `The same polyp as finding #${given.indexOf(`polyp ${number}`) + 1}`;
  button.ariaPressed = given[current] === `polyp ${number}`;
  button.disabled = current < 0;
  button.addEventListener("click", () => sameAs(number));
  return button;
}

function showFindings(given) {
  given.forEach((answer, place) => {
    cards[place].querySelector(".answer").textContent = answer || "unanswered";
    for (const one of [cards[place], marks[place]]) {
      one.classList.toggle("confirmed", isPolyp(answer));
      one.classList.toggle("rejected", answer === NOT_A_POLYP);
    }
  });
  element("chosen").textContent =
    current < 0 ? "Choose a finding below, and say what it is." : `Finding #${current + 1}: ${given[current] || "unanswered"}`;
  for (const id of ["confirm", "reject", "undo"]) element(id).disabled = current < 0;
  element("reject").ariaPressed = given[current] === NOT_A_POLYP;
  const buttons = polypsIn(given).map((number) => sameButton(number, given));
  element("same").replaceChildren(...(buttons.length ? ["Or the same as", ...buttons] : ["If a polyp returns later, you can mark it here as the same one."]));
}

function withdrawal() {
  const seconds = markedSecond("end") - markedSecond("caecum");
  if (Number.isNaN(seconds)) return "not marked";
  return seconds > 0 ? clock(seconds) : "the end must follow the caecum";
}

function showAnswers() {
  const given = findingAnswers();
  if (cards.length) showFindings(given);
  for (const name of LANDMARKS) {
    const [flag, share] = [element(`${name}-flag`), (markedSecond(name) - start) / (end - start)];
    flag.hidden = !answers.get(name);
    flag.style.left = `${100 * share}%`;
    flag.classList.toggle("late", share > 0.9);
  }
  const marked = LANDMARKS.map((name) => (answers.get(name) ? clock(markedSecond(name)) : "?"));
  element("marked").textContent = marked.every((time) => time === "?") ? "" : marked.join(" to ");
  const [count, open] = [polypsIn(given).length, given.filter((answer) => !answer).length];
  const polyps = open ? `${count} so far, ${open} unanswered` : count;
  element("total").textContent = `Polyps: ${polyps}. Withdrawal: ${withdrawal()}.`;
}

const KEYS = {
  arrowright: next,
  n: next,
  arrowleft: previous,
  p: previous,
  home: () => jump(0),
  end: () => jump(cards.length - 1),
  " ": playOrPause,
  r: replay,
  ",": () => step(-1),
  ".": () => step(1),
  h: changeSpeed,
  u: () => jump(findingAnswers().indexOf("")),
  y: newPolyp,
  x: () => answerFinding(NOT_A_POLYP),
  delete: () => answerFinding(""),
  backspace: () => answerFinding(""),
  c: () => markLandmark("caecum"),
  e: () => markLandmark("end"),
  s: save,
  ...Object.fromEntries([1, 2, 3, 4, 5, 6, 7, 8, 9].map((number) => [number, () => sameAs(number)])),
};
const CLICKS = {
  player: playOrPause,
  play: playOrPause,
  replay,
  earlier: KEYS[","],
  later: KEYS["."],
  slow: changeSpeed,
  full: () => player.requestFullscreen(),
  confirm: newPolyp,
  reject: KEYS.x,
  undo: KEYS.delete,
  caecum: KEYS.c,
  end: KEYS.e,
  save,
  forget,
};

// Before the buttons get them, since those have their own use for these keys.
function onKey(event) {
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  event.stopPropagation();
  // A held key would save many files, or set a mark and take it back.
  if (event.type === "keydown" && !(event.repeat && "ces".includes(event.key.toLowerCase()))) action();
}

for (const type of ["keydown", "keyup"]) addEventListener(type, onKey, true);
for (const [id, action] of Object.entries(CLICKS)) element(id)?.addEventListener("click", action);
for (const group of [cards, marks]) {
  group.forEach((one, place) => one.addEventListener("click", () => jump(place)));
}
timeline.addEventListener("click", (event) => {
  const { left, width } = timeline.getBoundingClientRect();
  seek(start + ((event.clientX - left) / width) * (end - start));
});
for (const type of ["timeupdate", "play", "pause"]) player.addEventListener(type, showTime);
showAnswers();
