// Chooses the page by the address, lists the tables, and asks for a login when the server does.

import { account, query, quoteName, setLogin } from "./api.js";
import { failure, html, keep, note, section, show } from "./dom.js";
import { editorPage, resetEditor } from "./editor.js";
import { nodesPage } from "./nodes.js";
import { overviewPage } from "./overview.js";
import { tablePage } from "./table.js";

const main = document.querySelector("main");
const tables = document.querySelector("#tables");
let visit = new AbortController();

function leave() {
  visit.abort();
  visit = new AbortController();
  return visit.signal;
}

function markCurrent(link) {
  if (link.hash === (location.hash || "#/")) link.setAttribute("aria-current", "page");
  else link.removeAttribute("aria-current");
  return link;
}

async function listTables(signal) {
  const listed = [];
  for (const [database] of (await query("SHOW DATABASES", signal)).rows) {
    const { rows } = await query(`SHOW TABLES FROM ${quoteName(database)}`, signal);
    const links = rows.map(([table]) => {
      const href = `#/tables/${encodeURIComponent(database)}/${encodeURIComponent(table)}`;
      return markCurrent(html("a", { href }, table));
    });
    if (links.length > 0) listed.push(html("h2", {}, database), links);
  }
  return listed.length > 0 ? listed : note("No tables");
}

function open() {
  const signal = leave();
  const [, page, ...names] = location.hash.split("/").map(decodeURIComponent);
  const pages = new Map([["nodes", nodesPage], ["sql", editorPage], ["tables", tablePage]]);
  main.replaceChildren(...(pages.get(page) ?? overviewPage)(signal, ...names));
  document.querySelectorAll("nav > a:not(.brand)").forEach(markCurrent);
  keep(tables, signal, () => listTables(signal), 10);
  const logOut = html("button", { click: () => askForLogin() }, "Log out");
  show(document.querySelector("#account"), account.user === null ? [] : [note(account.user), logOut]);
}

function askForLogin(refusal) {
  leave();
  const why = refusal && account.user !== null ? failure(refusal) : [];
  setLogin(null);
  resetEditor();
  show(tables, []);
  show(document.querySelector("#account"), []);
  const user = html("input", { autocomplete: "username", required: "" });
  const password = html("input", { type: "password", autocomplete: "current-password" });
  const submit = (event) => {
    event.preventDefault();
    setLogin(user.value, password.value);
    open();
  };
  const fields = [html("label", {}, "User", user), html("label", {}, "Password", password)];
  const button = html("button", { class: "primary" }, "Log in");
  show(main, section("Log in", html("form", { class: "login", submit }, fields, button, why)));
  user.focus();
}

account.onRefused = askForLogin;
window.addEventListener("hashchange", open);
open();
