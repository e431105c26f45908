// Writes a bundle as src/launcher.ts runs it, and its bytecode beside it.
import { writeFileSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';

export function writeBundle(path, text) {
  const source = `(function (require, module, __filename, importModule) { ${text.replace(/(?<=await |=> |\(|\[)import\(/g, 'importModule(')}\n})`;
  writeFileSync(path, source);
  // V8 would leave each function until its first call, and so out of the cache.
  setFlagsFromString('--no-lazy');
  const script = new Script(source, { filename: path });
  setFlagsFromString('--lazy');
  writeFileSync(`${path}.cache`, script.createCachedData());
}
