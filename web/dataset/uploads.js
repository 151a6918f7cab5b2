// Pictures and their caption files go into a dataset's folder by ComfyUI's own route, which never replaces a file.
import { api } from "../../../scripts/api.js";

const CAPTION = /\.(json|txt|caption)$/i;
const PICTURE = /\.(png|jpe?g|jfif|webp|bmp|tiff?|gif|avif|hei[cf]|jxl)$/i;
const stemOf = (name) => name.replace(/\.[^.]*$/, "");

async function upload(folder, file, name) {
  const body = new FormData();
  body.append("image", file, name);
  body.append("subfolder", folder);
  const reply = await api.fetchApi("/upload/image", { method: "POST", body });
  if (!reply.ok) throw new Error(`${file.name} couldn't be uploaded (${reply.status}).`);
  return (await reply.json()).name;
}

/**
 * A picture whose name is taken gets a number, and its caption follows it. Gives a sentence on how it went.
 * @param {string} folder
 * @param {File[]} files
 * @param {(text: string) => unknown} progress
 */
export async function uploadAll(folder, files, progress) {
  const pictures = files.filter(({ name }) => PICTURE.test(name));
  const unused = new Set(files.filter((file) => !pictures.includes(file)));
  for (const [index, picture] of pictures.entries()) {
    progress(`Adding picture ${index + 1} of ${pictures.length}…`);
    const stored = await upload(folder, picture, picture.name);
    for (const file of files.filter(({ name }) => CAPTION.test(name))) {
      const stem = { [picture.name]: stored, [stemOf(picture.name)]: stemOf(stored) }[stemOf(file.name)];
      if (typeof stem !== "string") continue;
      await upload(folder, file, stem + file.name.match(CAPTION)?.[0]);
      unused.delete(file);
    }
  }
  const others = [...unused].map(({ name }) => name).join(", ");
  return `Pictures added: ${pictures.length}.${others && ` Neither a picture nor the caption of one: ${others}.`}`;
}
