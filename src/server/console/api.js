// Calls the server as the user who has logged in. A login lasts until the page is loaded again.

export const account = { user: null, authorization: null, onRefused: () => {} };

export function setLogin(user, password) {
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  account.user = user;
  account.authorization = user === null ? null : `Basic ${btoa(String.fromCharCode(...bytes))}`;
}

// `onReply` sees every reply, also one that is an error. The error of a refusal has its `code`.
async function call(path, options, onReply = () => {}) {
  const headers = { ...options.headers };
  if (account.authorization) headers.Authorization = account.authorization;
  // Without "omit" the browser would ask for the login itself, and never forget it.
  const reply = await fetch(path, { ...options, headers, credentials: "omit" }).catch((error) => {
    throw options.signal?.aborted ? error : new Error("The server does not answer.");
  });
  onReply(reply);
  if (reply.ok) return reply;
  const json = reply.headers.get("Content-Type") === "application/json";
  const { code, message } = json ? (await reply.json()).error : { message: await reply.text() };
  const error = Object.assign(new Error(message), { code });
  if (reply.status === 401) account.onRefused(error);
  throw error;
}

export const get = async (path, signal) => (await call(path, { signal })).json();

export const quoteName = (name) => `"${name.replaceAll('"', '""')}"`;

// Results are read as CSV, which streams and keeps every digit. An empty field is NULL unless quoted.
async function* readRows(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let [row, field, inside, previous] = [[], null, false, ""];
  try {
    for (let piece; !(piece = await reader.read()).done; ) {
      for (const letter of piece.value) {
        if (letter === '"') {
          field = (field ?? "") + (!inside && previous === '"' ? '"' : "");
          inside = !inside;
        } else if (inside || !",\r\n".includes(letter)) {
          field = (field ?? "") + letter;
        } else if (letter !== "\r") {
          row.push(field);
          field = null;
          if (letter === "\n") yield row.splice(0);
        }
        previous = letter;
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

// Gives the columns' names, and then each row. `session` keeps what SET and USE have done, also
// before a statement that fails. A `request` that has an `id` can be cancelled, and is told
// whether the reply is `streaming`.
export async function* stream(text, signal, session = {}, request = {}) {
  const variables = new URLSearchParams(session.variables);
  variables.set("guard_formulas", "false");
  const headers = { Accept: "text/csv", ...(request.id && { "Freshet-Request-Id": request.id }) };
  const options = { method: "POST", body: text, headers, signal };
  const keepSession = (reply) =>
    (session.variables = reply.headers.get("Freshet-Session") ?? session.variables);
  const reply = await call(`v1/sql?${variables}`, options, keepSession);
  request.streaming = !reply.headers.has("Content-Length");
  yield* readRows(reply);
}

// Asks the server to stop a request, whose own reply then says what has happened. Gives false if
// the server does not have the request, or not yet.
export const cancel = (id) =>
  call(`v1/sql/${id}`, { method: "DELETE" }).then(
    () => true,
    () => false,
  );

export async function query(text, signal) {
  const all = [];
  for await (const row of stream(text, signal)) all.push(row);
  return { columns: all[0] ?? [], rows: all.slice(1) };
}

export async function records(text, signal) {
  const { columns, rows } = await query(text, signal);
  return rows.map((row) => Object.fromEntries(columns.map((name, i) => [name, row[i]])));
}
