// The chat box. A model without a chat template continues each message instead.

import { byId, element, request, server } from "./page.js";

let messages = [];
let replying = null; // the reply's AbortController

function addTurn(text, kind) {
  return byId("turns").appendChild(element("p", text, kind));
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

async function reply(text, signal) {
  const history = messages;
  const asked = { role: "user", content: text };
  addTurn(text, "user");
  const reasoning = addTurn("", "reasoning");
  const answer = addTurn("", "assistant");
  try {
    const response = server.chats
      ? await request("v1/chat/completions", { messages: [...history, asked], stream: true }, signal)
      : await request("v1/completions", { prompt: text, max_tokens: 256, stream: true }, signal);
    for await (const chunk of chunksOf(response)) {
      if (chunk.error) throw new Error(chunk.error.message);
      const choice = chunk.choices[0];
      reasoning.textContent += choice?.delta?.reasoning_content ?? "";
      answer.textContent += choice?.delta?.content ?? choice?.text ?? "";
      byId("turns").scrollTop = byId("turns").scrollHeight;
    }
  } catch (error) {
    if (!signal.aborted) addTurn(error.message, "error");
    if (!answer.textContent) byId("message").value ||= text;
  }
  if (answer.textContent) history.push(asked, { role: "assistant", content: answer.textContent });
}

byId("ask").addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = byId("message").value;
  if (replying) return replying.abort();
  if (!text.trim()) return;
  byId("message").value = "";
  byId("send").textContent = "Stop";
  replying = new AbortController();
  await reply(text, replying.signal);
  replying = null;
  byId("send").textContent = "Send";
});

byId("message").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!replying) byId("ask").requestSubmit();
});

byId("clear").addEventListener("click", () => {
  replying?.abort();
  messages = [];
  byId("turns").replaceChildren();
});
