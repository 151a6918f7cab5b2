// Our routes (nodes/routes). Reading, merging and counting all happen on the server.
import { api } from "../../scripts/api.js";
import { parseJson } from "./editor/values.js";

/** The server has read the request and refuses it, so asking again won't help. */
export class Refusal extends Error {}

/**
 * @param {string} route
 * @param {object} body
 * @param {(text: string) => any} parse by default, one that keeps a caption's numbers as they were written
 */
export async function ask(route, body = {}, parse = parseJson) {
  const reply = await api
    .fetchApi(`/fibo/${route}`, { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) })
    .catch(() => Promise.reject(new Error("ComfyUI can't be reached.")));
  const answer = await reply
    .text()
    .then(parse)
    .catch(() => undefined);
  if (reply.ok && answer !== undefined) return answer;
  throw answer?.error ? new Refusal(answer.error) : new Error(`ComfyUI answered ${reply.status}.`);
}
