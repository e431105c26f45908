// Each program in dist/ starts as this file. It runs the bundle of its own name from bundles/, with the bytecode that
// the build has compiled. Another version of Node refuses that, and compiles the text as usual.
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { Script } from 'node:vm';

const filename = join(__dirname, 'bundles', basename(__filename));
const script = new Script(readFileSync(filename, 'utf8'), { filename, cachedData: readFileSync(`${filename}.cache`) });
// A script cannot import by itself.
script.runInThisContext()(require, module, __filename, (name: string) => import(name));
