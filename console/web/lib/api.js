// Calls to the API. A 401 asks for a token and tries again; any other failure is thrown as a `Failure`.

import { askToken } from "../ui/dialogs.js";
import { queryText } from "./route.js";

/** @import { Problem, Query } from "./types.js" */

const TOKEN = "weir.token";

export class Failure extends Error {
  /** @param {Problem} problem */
  constructor(problem) {
    super(problem.message);
    this.problem = problem;
  }
}

/** @type {Promise<void> | null} */
let asking = null;

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

export function forgetToken() {
  sessionStorage.removeItem(TOKEN);
  location.reload();
}

/**
 * One dialog serves all the calls that were refused.
 * @param {string | null} refused
 */
async function renewToken(refused) {
  if (sessionStorage.getItem(TOKEN) !== refused) return;
  asking ??= askToken(refused !== null).then((token) => {
    sessionStorage.setItem(TOKEN, token);
    asking = null;
  });
  await asking;
}

/**
 * @param {string} path
 * @param {RequestInit} init
 */
export async function call(path, init = {}) {
  for (;;) {
    const token = sessionStorage.getItem(TOKEN);
    const headers = { ...init.headers, ...(token !== null && { authorization: `Bearer ${token}` }) };
    const response = await fetch(`api/v1${path}`, { ...init, headers }).catch((cause) => {
      throw init.signal?.aborted ? cause : new Failure({ message: "weir does not answer", hint: "is it running?" });
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const body = await response.json().catch(() => null);
      throw new Failure(body?.error ?? { message: `the server answered ${response.status}` });
    }
    await renewToken(token);
  }
}

/**
 * @template T
 * @param {string} path
 * @param {Query} query
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export async function get(path, query, signal) {
  return (await call(path + queryText(query), { signal })).json();
}

/**
 * @template T
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export async function post(path, body, signal) {
  const headers = { "content-type": "application/json" };
  return (await call(path, { method: "POST", headers, body: JSON.stringify(body), signal })).json();
}
