// Buttons and forms call the JSON API. What comes back is only ever shown through textContent.

const REFRESH_MS = 1500;
const JSON_BODY = { "Content-Type": "application/json" };

const byId = (id) => document.getElementById(id);

function complain(message) {
  const problem = byId("problem");
  problem.textContent = message;
  problem.hidden = !message;
  if (message) problem.scrollIntoView({ block: "nearest" });
}

export function refresh() {
  byId("live")?.dispatchEvent(new Event("refresh"));
}

export function reasonIn(body) {
  try {
    return JSON.parse(body).error;
  } catch {
    return "the server failed; its log says why";
  }
}

export async function call(method, path, headers, body) {
  const response = await fetch(path, { method, headers, body });
  if (!response.ok) throw new Error(reasonIn(await response.text()));
  return response;
}

/** Runs `work` in place of submitting a form, also one that appears later, and shows what it throws. */
export function onSubmit(selector, work) {
  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.matches(selector)) return;
    event.preventDefault();
    const button = form.querySelector("button");
    complain("");
    button.disabled = true;
    try {
      await work(form);
    } catch (error) {
      complain(error.message);
    }
    button.disabled = false;
  });
}

/** A form's fields as the API takes them: the lines of `set` become an object. */
export function fieldsOf(form) {
  const fields = Object.fromEntries(new FormData(form));
  const pairs = fields.set.split("\n").filter((line) => line.trim()).map((line) => {
    const pair = line.match(/^([^=]+)=(.*)$/s);
    if (!pair) throw new Error(`a constant field is written NAME=VALUE, and this is not: ${line}`);
    return pair.slice(1);
  });
  return { ...fields, set: Object.fromEntries(pairs) };
}

document.addEventListener("htmx:after:request", (event) => {
  const { sourceElement: source, response, text } = event.detail.ctx;
  if (source.id === "live") {
    byId("offline").hidden = response.status < 400;
    return;
  }
  if (response.status >= 400) return complain(reasonIn(text));
  if (source.tagName !== "BUTTON") return;
  complain("");
  if (source.dataset.then) location.assign(source.dataset.then);
  else refresh();
});

setInterval(() => !document.hidden && document.querySelector("[data-changing]") && refresh(), REFRESH_MS);

document.addEventListener("htmx:error", () => (byId("offline").hidden = false));

onSubmit("#import", async (form) => {
  const [method, path] = form.dataset.id ? ["PUT", `/api/imports/${form.dataset.id}`] : ["POST", "/api/imports"];
  await call(method, path, JSON_BODY, JSON.stringify(fieldsOf(form)));
  location.assign("/");
});

onSubmit(".retry", async ({ dataset, elements }) => {
  const retry = {
    table: dataset.table,
    run: dataset.run || null,
    time_format: elements.time_format.value,
    overwrite: elements.overwrite.checked,
  };
  await call("POST", "/api/rejects/retry", JSON_BODY, JSON.stringify(retry));
  refresh();
});

byId("presets")?.addEventListener("change", ({ target }) => {
  target.form.elements.schedule.value = target.value;
  byId("cron").hidden = !byId("other").selected;
});

const login = byId("login");
onSubmit("#login", async (form) => {
  await call("POST", "/api/session", { Authorization: `Bearer ${form.elements.token.value.trim()}` });
  location.replace("/");
});
if (login && location.hash) {
  login.elements.token.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  login.requestSubmit();
}
