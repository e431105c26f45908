/*
 * The build writes this program as dist/freshet.js and as each dist/threads/NAME.js. It runs NAME.bundle.js from the
 * bytecode that the build compiled, because parsing a bundle takes longer than learning from a small file.
 */
import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { Script } from 'node:vm';

// The build gives these names in build/bytecode.mjs.
const stem = fileURLToPath(import.meta.url).replace(/\.js$/, '');
const filename = `${stem}.bundle.js`;

// Bytecode suits only the release of Node that compiled it. Any other parses the source, as V8 does under other flags.
const bytecode = `${stem}.${process.version}-${process.platform}-${process.arch}.bytecode`;
const cachedData = existsSync(bytecode) ? readFileSync(bytecode) : undefined;
const run = new Script(readFileSync(filename, 'latin1'), { filename, cachedData }).runInThisContext();

// A script cannot use import(), so the bundle calls this module's.
run({}, createRequire(filename), import.meta.url, (specifier: string) => import(specifier));
