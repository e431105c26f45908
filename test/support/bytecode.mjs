// Writes a bundle as src/launcher.ts runs it, and its bytecode beside it.
import { writeFileSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';

export function writeBundle(path, text) {
  // Node reads plain ASCII fastest. What else is left is in comments and patterns, where an escape means the same.
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const source =
    `(function (require, module, __filename, importModule) { ${text.replace(/(?<=await |=> |\(|\[)import\(/g, 'importModule(')}\n})`.replace(
      /[^\0-\x7f]/g,
      escaped,
    );
  writeFileSync(path, source, 'latin1');
  // V8 would leave each function until its first call, and so out of the cache.
  setFlagsFromString('--no-lazy');
  const script = new Script(source, { filename: path });
  setFlagsFromString('--lazy');
  writeFileSync(`${path}.cache`, script.createCachedData());
}
