"use strict";

const element = (id) => document.getElementById(id);
const { key, classes, same, alarms } = JSON.parse(element("review").textContent);
const buttons = [...document.querySelectorAll(".answer")];
const clip = element("clip");
const unstored = new Map();
let current = 0;

function warn(text) {
  element("warning").textContent = text;
  element("warning").hidden = false;
}

// Each answer has a storage entry of its own, so that two tabs cannot undo each other's work.
function recall(name) {
  if (unstored.has(name)) return unstored.get(name);
  try {
    return localStorage.getItem(`deep2:${key}:${name}`) ?? "";
  } catch {
    return "";
  }
}

function remember(name, value) {
  try {
    localStorage.setItem(`deep2:${key}:${name}`, value);
    unstored.delete(name);
  } catch {
    unstored.set(name, value);
    warn("This browser refuses to keep answers. Save the CSV before you close or reload the page.");
  }
}

const followsInVideo = () => alarms[current - 1]?.video_id === alarms[current].video_id;

function show(index) {
  current = Math.max(0, Math.min(alarms.length - 1, index));
  remember("place", String(current));
  const alarm = alarms[current];
  if (clip.getAttribute("src") !== alarm.clip) clip.src = alarm.clip;
  element("number").textContent = `Alarm ${current + 1} of ${alarms.length}`;
  element("place").textContent =
    `${alarm.video_id}, at ${alarm.start_s.toFixed(1)} s, for ${alarm.duration_s.toFixed(2)} s`;
  for (const button of buttons) {
    button.setAttribute("aria-pressed", button.value === recall(current));
    button.disabled = button.value === same && !followsInVideo();
  }
  const done = alarms.filter((_, place) => recall(place)).length;
  element("progress").value = done;
  element("count").textContent =
    done < alarms.length ? `${done} of ${alarms.length} answered` : "All answered. Save them now.";
}

function answer(name) {
  if (name === same && !followsInVideo()) return;
  remember(current, name);
  show(current + 1);
}

function save() {
  const quoted = (text) => `"${text.replaceAll('"', '""')}"`;
  const rows = alarms.map((alarm, place) =>
    [key, place + 1, quoted(alarm.cell), alarm.first_frame, alarm.last_frame, recall(place)].join(),
  );
  const header = "\ufeffreview,alarm,video_id,first_frame,last_frame,class";
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([[header, ...rows, ""].join("\n")], { type: "text/csv" }));
  link.download = `answers-${key}.csv`;
  link.click();
}

const actions = new Map([
  ["arrowleft", () => show(current - 1)],
  ["arrowright", () => show(current + 1)],
  ["u", () => {
    const place = alarms.findIndex((_, index) => !recall(index));
    show(place < 0 ? current : place);
  }],
  [" ", () => (clip.paused ? clip.play() : clip.pause())],
  ["h", () => (clip.defaultPlaybackRate = clip.playbackRate = clip.playbackRate === 1 ? 0.5 : 1)],
  ["delete", () => {
    remember(current, "");
    show(current);
  }],
  ["s", save],
  ...classes.map((name, place) => [String(place + 1), () => answer(name)]),
]);

document.addEventListener("keydown", (event) => {
  const action = actions.get(event.key.toLowerCase());
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  event.stopPropagation();
  // A held key must not class clips that nobody watched.
  if (!event.repeat || event.key.startsWith("Arrow")) action();
}, true);
for (const button of buttons) {
  button.addEventListener("click", (event) => {
    button.blur();
    // The second click of a double click would answer the next alarm, unseen.
    if (event.detail < 2) answer(button.value);
  });
}
element("save").addEventListener("click", save);
clip.addEventListener("error", () => warn("A clip cannot be played. Keep the clips folder beside this page."));
window.addEventListener("beforeunload", (event) => unstored.size && event.preventDefault());
show(Number(recall("place")) || 0);
