// The caption's fields, from the server's JSON Schema.
import { ask } from "../server.js";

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

/** @type {Schema | undefined} */
let schema;

/** Only an answer is kept, so a failed request is made again. */
export async function loadSchema() {
  if (schema) return schema;
  const json = await ask("schema");
  return (schema = fieldsOf(json, json.$defs));
}
