// Longer than the two taps of a double tap or a double click are apart.
const LEAST_SEEN_MS = 700;

const element = (id) => document.getElementById(id);
const { key, same, unreadable, alarms } = JSON.parse(element("review").textContent);
const buttons = [...document.querySelectorAll(".answer")];
const [clip, still, slider] = ["clip", "still", "slider"].map(element);
const answers = new Answers(`deep2:${key}`, showAnswers, warn); // by the alarm's place
let current = -1;
let isSeen = false;
let seenTimer;

function warn(text) {
  element("warning").textContent = text;
  element("warning").hidden = false;
}

const followsInVideo = () => alarms[current - 1]?.video_id === alarms[current].video_id;
const stillIsUp = () => still.complete && still.naturalWidth > 0;

function mayAnswer(name) {
  if (!isSeen) return false;
  if (alarms[current].blind || clip.error || !stillIsUp()) return name === unreadable;
  return name !== same || followsInVideo();
}

function showAnswers() {
  for (const button of buttons) {
    button.setAttribute("aria-pressed", button.value === answers.get(current));
    button.disabled = !mayAnswer(button.value);
  }
  const done = alarms.filter((_, place) => answers.get(place)).length;
  element("progress").value = done;
  element("count").textContent =
    done < alarms.length ? `${done} of ${alarms.length} answered` : "All answered. Save them now.";
}

// An alarm can be answered only once its clip and its still have been on screen for a moment.
function awaitSight() {
  clearTimeout(seenTimer);
  if (isSeen || !still.complete || !(clip.error || clip.readyState >= clip.HAVE_CURRENT_DATA)) return;
  seenTimer = setTimeout(() => {
    isSeen = true;
    showAnswers();
  }, LEAST_SEEN_MS);
}

function show(index) {
  const before = current;
  current = Math.max(0, Math.min(alarms.length - 1, index));
  const alarm = alarms[current];
  if (current !== before) {
    answers.set("place", String(current));
    clearTimeout(seenTimer);
    isSeen = false;
    [clip.src, still.src, slider.max] = [alarm.clip, alarm.still, alarm.edges.length - 2];
  }
  element("number").textContent = `False alarm ${current + 1} of ${alarms.length}`;
  element("place").textContent =
    `${alarm.video_id}, at ${alarm.start_s.toFixed(1)} s, for ${alarm.duration_s.toFixed(2)} s`;
  element("hidden").hidden = !alarm.hidden;
  element("hidden").textContent =
    `${alarm.hidden} of this clip's ${alarm.edges.length - 1} frames are hidden (${alarm.why}). ` +
    (alarm.blind ? "The false alarm cannot be seen, so it is unreadable." : "Your answer will not apply to them.");
  showAnswers();
}

function answer(name) {
  if (!mayAnswer(name)) return;
  answers.set(current, name);
  show(current + 1);
}

function frameNow() {
  const { edges } = alarms[current];
  return Math.min(edges.length - 2, edges.findLastIndex((edge) => edge <= clip.currentTime));
}

function showFrame() {
  slider.value = frameNow();
  element("frame").textContent = `The clip, frame ${frameNow() + 1} of ${Number(slider.max) + 1}`;
}

// To the middle of the frame, so that no rounding shows the one before.
function stopAt(frame) {
  const { edges } = alarms[current];
  const within = Math.max(0, Math.min(edges.length - 2, frame));
  clip.pause();
  clip.currentTime = (edges[within] + edges[within + 1]) / 2;
  showFrame();
}

function save() {
  const header = ["review", "alarm", "video_id", "first_frame", "last_frame", "class"];
  const rows = alarms.map((alarm, place) => [
    key, place + 1, alarm.cell, alarm.first_frame, alarm.last_frame, answers.get(place),
  ]);
  saveTable(`answers-${key}.csv`, [header, ...rows]);
}

const actions = new Map([
  ["arrowleft", () => show(current - 1)],
  ["arrowright", () => show(current + 1)],
  ["u", () => {
    const place = alarms.findIndex((_, index) => !answers.get(index));
    show(place < 0 ? current : place);
  }],
  [" ", () => (clip.paused ? clip.play().catch(() => {}) : clip.pause())],
  [",", () => stopAt(frameNow() - 1)],
  [".", () => stopAt(frameNow() + 1)],
  ["b", () => stopAt(alarms[current].best)],
  ["h", () => (clip.defaultPlaybackRate = clip.playbackRate = clip.playbackRate === 1 ? 0.5 : 1)],
  ["delete", () => {
    answers.set(current, "");
    showAnswers();
  }],
  ["s", save],
  ...buttons.map((button) => [button.dataset.key, () => answer(button.value)]),
]);
// No other key repeats, since one that is held must not class clips that nobody watched.
const REPEATING = ["arrowleft", "arrowright", ",", "."];

document.addEventListener("keydown", (event) => {
  const name = event.key.toLowerCase();
  if (!actions.has(name) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  event.stopPropagation();
  if (!event.repeat || REPEATING.includes(name)) actions.get(name)();
}, true);
for (const button of document.querySelectorAll("button[data-key]")) {
  button.addEventListener("click", () => {
    button.blur();
    actions.get(button.dataset.key)();
  });
}
slider.addEventListener("input", () => stopAt(Number(slider.value)));
for (const type of ["timeupdate", "loadeddata"]) clip.addEventListener(type, showFrame);
for (const medium of [clip, still]) {
  for (const type of ["load", "loadeddata", "canplay", "error"]) medium.addEventListener(type, awaitSight);
  medium.addEventListener("error", () => warn("A clip cannot be shown. Keep the clips folder beside this page."));
}
show(Number(answers.get("place")) || 0);
