// Draws the server's state, once a second.

import { byId, element, request, server } from "./page.js";

const tints = ["#3f74cc", "#17876a", "#a8680f", "#8659c4", "#b84a77", "#247f96"];
const cards = new Map(); // by address; kept, so that a button keeps its focus

const figure = (value) => (value >= 100 ? value.toFixed(0) : value.toPrecision(3));
const bytes = (count) => (count >= 1e9 ? `${figure(count / 1e9)} GB` : `${figure(count / 1e6)} MB`);
const time = (seconds) => (seconds >= 1 ? `${figure(seconds)} s` : `${figure(seconds * 1e3)} ms`);
const range = ([begin, end]) => `${begin}:${end}`;

async function retire(button, node) {
  const undo = button.value === "undo";
  if (!undo && !confirm(`Move the work of ${node} to the other nodes?`)) return;
  byId("problem").hidden = true;
  button.disabled = true;
  button.dataset.busy = "yes";
  try {
    await request("dashboard/retire", { node, undo });
  } catch (error) {
    Object.assign(byId("problem"), { textContent: `${node}: ${error.message}`, hidden: false });
  }
  delete button.dataset.busy;
}

function cardFor(address) {
  if (!cards.has(address)) {
    const card = byId("node").content.firstElementChild.cloneNode(true);
    card.querySelector(".addr").textContent = address;
    card.querySelector("button").onclick = (event) => retire(event.target, address);
    cards.set(address, card);
  }
  return cards.get(address);
}

function roleOf(node, coordinator) {
  if (node.state === "running") return `rank ${node.rank}, layers ${range(node.layers)}`;
  if (coordinator.retired.includes(node.addr)) return "retired";
  const standby = coordinator.standbys?.find((one) => one.addr === node.addr);
  if (standby && node.state === "standby") return `stands by for ${standby.backs}`;
  return node.error ?? (node.layers ? `${node.state}, layers ${range(node.layers)}` : "not used");
}

function drawNode(node, tint, state, slowest) {
  const card = cardFor(node.addr);
  const gauge = (name, share, text) => {
    card.querySelector(`.${name} u`).style.width = `${Math.min(1, share) * 100}%`;
    card.querySelector(`.${name} span`).textContent = text;
  };
  card.className = node.state;
  card.style.setProperty("--tint", tint ?? "");
  card.querySelector(".role").textContent = roleOf(node, state.coordinator);
  card.querySelector("dl").hidden = !node.layers;
  if (node.layers) {
    const { resident_bytes: held, planned_bytes: planned, step_seconds: step } = node;
    gauge("memory", held / planned, `${bytes(held)}, planned ${bytes(planned)}`);
    gauge("load", node.load, `${(node.load * 100).toFixed(0)}%`);
    gauge("step", step / slowest, `${step ? time(step) : "-"}, predicted ${time(node.predicted_step_seconds)}`);
  }
  const button = card.querySelector("button");
  const isRetired = state.coordinator.retired.includes(node.addr);
  button.value = isRetired ? "undo" : "retire";
  button.textContent = isRetired ? "Bring back" : "Retire";
  button.disabled = !state.may_retire || "busy" in button.dataset;
  button.title = state.may_retire ? "" : "This needs a server with an API key";
  return card;
}

function place(parent, children) {
  const same = children.length === parent.children.length && children.every((child, i) => child === parent.children[i]);
  if (!same) parent.replaceChildren(...children);
}

function drawPipeline(state) {
  const stages = state.nodes.filter((node) => node.state === "running");
  const others = state.nodes.filter((node) => node.state !== "running");
  const slowest = Math.max(1e-9, ...stages.map((node) => node.step_seconds));
  const tint = (node) => tints[(stages[0].rank - node.rank + tints.length) % tints.length];
  const leaders = stages.filter((node, i) => node.rank !== stages[i - 1]?.rank);
  place(byId("stages"), stages.map((node) => drawNode(node, tint(node), state, slowest)));
  place(byId("others"), others.map((node) => drawNode(node, null, state, slowest)));
  byId("layers").replaceChildren(...leaders.map((node) => {
    const { layers } = node;
    const span = element("div", `layers ${range(layers)}`);
    span.style.flexGrow = layers[1] - layers[0];
    span.style.setProperty("--tint", tint(node));
    return span;
  }));
}

function drawRates(rates) {
  const seconds = Math.max(30, rates.length);
  const peak = Math.max(1, ...rates);
  const x = (i) => 300 - ((rates.length - 1 - i) * 300) / (seconds - 1);
  const line = rates.map((rate, i) => `L${x(i)},${100 - (85 * rate) / peak}`).join("");
  byId("area").setAttribute("d", rates.length ? `M${x(0)},101${line}V101` : "");
  byId("rate").textContent = (rates.at(-1) ?? 0).toFixed(1);
  byId("peak").textContent = `peak ${Math.max(0, ...rates).toFixed(1)}`;
  byId("span").textContent = `${seconds} s ago`;
}

function drawEvents(events) {
  byId("events").replaceChildren(...events.map(({ seconds_ago: age, text }) => {
    const line = element("li", "");
    line.append(element("time", new Date(Date.now() - age * 1000).toLocaleTimeString()), text);
    return line;
  }));
}

function showState(text) {
  Object.assign(byId("state"), { textContent: text, className: text === "serving" ? "good" : "" });
}

function draw(state) {
  const coordinator = (state.coordinator ??= { state: "down", retired: [] });
  const detail = state.failure || coordinator.detail;
  showState(detail ? `${coordinator.state}: ${detail}` : coordinator.state);
  server.chats = state.chats;
  byId("model").textContent = state.model;
  byId("requests").textContent = `${state.running} of ${state.streams} streams, ${state.waiting} waiting`;
  drawPipeline(state);
  drawRates(state.token_rates);
  if (coordinator.events) drawEvents(coordinator.events);
}

for (;;) {
  try {
    if (!document.hidden) draw(await (await request("dashboard/state")).json());
  } catch (error) {
    showState(error.name === "TypeError" ? "the server does not answer" : error.message);
  }
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
