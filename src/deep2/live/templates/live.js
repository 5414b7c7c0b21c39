"use strict";

const STATES = {
  watching: ["Watching"],
  alert: ["Alert"],
  waiting: ["Not watching", "NO SIGNAL", "Waiting for the first frame."],
  stalled: ["Not watching", "NO SIGNAL", "This picture is old. Nothing is being detected."],
  stopped: ["Not watching", "STOPPED", "deep2 live has ended. Nothing is being detected."],
  frozen: ["Frozen", "PICTURE FROZEN", "The source keeps sending the same picture."],
  dark: ["No picture", "NO ENDOSCOPE PICTURE", "Nothing is shown, but frames are still searched."],
};
const RETRY_MS = 500;
const WATCHDOG_MS = 100;

const element = (id) => document.getElementById(id);
const canvas = element("picture");
const audio = new AudioContext();

let shown = null; // the state of the frame on screen, with `arrived` on this page's clock
let connected = true;
let muted = false;
let recent = [];

const soundIsOn = () => audio.state === "running" && !muted;

function beep(hertz, seconds) {
  if (!soundIsOn()) return;
  const tone = new OscillatorNode(audio, { frequency: hertz });
  tone.connect(new GainNode(audio, { gain: 0.25 })).connect(audio.destination);
  tone.start();
  tone.stop(audio.currentTime + seconds);
}

// Judged by this page's own clock, so that a server that hangs shows as a stall too.
function currentState() {
  if (!connected) return "stopped";
  if (!shown) return "waiting";
  if (performance.now() - shown.arrived > 1000 * shown.stall_s) return "stalled";
  return shown.trouble || (shown.alerting ? "alert" : "watching");
}

function render() {
  const state = currentState();
  const before = document.body.dataset.state;
  if (state !== before) {
    const [label, heading = "", detail = ""] = STATES[state];
    document.body.dataset.state = state;
    element("state").textContent = label;
    element("warning").children[0].textContent = heading;
    element("warning").children[1].textContent = detail;
    if (state === "stalled" || state === "stopped") beep(220, 0.5);
  }
  recent = recent.filter((time) => performance.now() - time < 1000);
  element("pace").textContent = `${recent.length} frames a second`;
  element("sound").ariaPressed = soundIsOn();
  element("sound").textContent = soundIsOn() ? "Sound is on" : "Sound is off. Turn it on";
}

async function showNextFrame() {
  const answer = await fetch(`frame?after=${shown?.number ?? 0}`);
  if (!answer.ok) throw new Error(answer.statusText);
  const state = JSON.parse(answer.headers.get("X-State"));
  const arrived = performance.now() - 1000 * state.age_s;
  const jpeg = await answer.blob();
  element("about").textContent = [`At ${state.point}.`, ...state.notes].join(" ");
  if (!jpeg.size) return;
  const picture = await createImageBitmap(jpeg);
  [canvas.width, canvas.height] = [picture.width, picture.height];
  canvas.getContext("2d").drawImage(picture, 0, 0);
  picture.close();
  const findings = state.latest[0]?.[0] ?? 0;
  // By the count, so that a finding in a frame that this page skipped still sounds.
  if (shown ? findings > shown.findings : state.alerting) beep(880, 0.15);
  shown = { ...state, arrived, findings };
  recent.push(performance.now());
  element("alerts").textContent = state.alerts;
  element("findings").textContent = findings;
  element("latest").replaceChildren(
    ...state.latest.map(([number, time, score]) =>
      Object.assign(document.createElement("li"), {
        textContent: `#${number} at ${time}, score ${score.toFixed(2)}`,
      }),
    ),
  );
}

async function follow() {
  for (;;) {
    try {
      await showNextFrame();
      connected = true;
    } catch {
      connected = false;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    render();
  }
}

// Browsers allow sound only after a click.
element("sound").addEventListener("click", async () => {
  muted = soundIsOn();
  await audio.resume();
  beep(880, 0.05);
  render();
});
setInterval(render, WATCHDOG_MS);
follow();
