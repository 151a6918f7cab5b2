// The editor's routes (nodes/routes/editor.py). Reading, merging and counting all happen on the server.
import { api } from "../../../scripts/api.js";
import { parseJson } from "./values.js";

/**
 * @param {string} route
 * @param {object} body
 */
export async function ask(route, body = {}) {
  const reply = await api.fetchApi(`/fibo/${route}`, {
    method: "POST",
    body: body instanceof Blob ? body : JSON.stringify(body),
  });
  const answer = await reply
    .text()
    .then(parseJson)
    .catch(() => ({ error: `The server answered ${reply.status}.` }));
  if (!reply.ok) throw new Error(answer.error);
  return answer;
}

/** @returns {Schema} */
function fieldsOf(section, definitions) {
  const entries = Object.entries(section.properties).map(([key, field]) => {
    const kind = field.anyOf?.[0] ?? field;
    const reference = (kind.items ?? kind).$ref;
    return [
      key,
      {
        help: field.description,
        required: section.required.includes(key),
        options: kind.enum ?? field.examples ?? [],
        integer: kind.type === "integer",
        many: kind.type === "array",
        fields: reference && fieldsOf(definitions[reference.split("/").pop()], definitions),
      },
    ];
  });
  return Object.assign(Object.create(null), Object.fromEntries(entries));
}

let schema;

/** @returns {Promise<Schema>} */
export const loadSchema = () => (schema ??= ask("schema").then((json) => fieldsOf(json, json.$defs)));
