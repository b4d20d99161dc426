// What the page's two parts share. Whatever comes from the server is only ever set as text.

export const byId = (id) => document.getElementById(id);

export const server = { chats: true };

export function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Gives the response, or throws the server's own message. With a body it is a POST.
export async function request(path, body, signal) {
  const key = sessionStorage.getItem("key");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
    body: body && JSON.stringify(body),
    signal,
  });
  byId("unlock").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(key ? "wrong API key" : "needs the API key");
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", byId("key").value.replace(/[^!-~]/g, ""));
  byId("key").value = "";
});
