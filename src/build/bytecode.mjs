// Writes a bundle and its V8 bytecode, for runtime/launch.ts to run.
import { writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';

const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Turns a CommonJS bundle into a script whose value is a function. It is ASCII, which V8 keeps in half the memory. */
function asScript(bundle) {
  const body = bundle.replace(/\bimport\(/g, 'importModule(').replace(/[\u0080-\uffff]/g, escaped);
  return `(function (module, require, bundleUrl, importModule) { 'use strict'; ${body}})`;
}

/** Compiles every function of a script. V8 would otherwise leave each until its first call. */
function bytecodeOf(source, filename) {
  setFlagsFromString('--no-lazy');
  const script = new Script(source, { filename });
  // The bytecode records the flags, which must be those of the process that will load it.
  setFlagsFromString('--lazy');
  return script.createCachedData();
}

/** `launcher` is the path of the program that will run the bundle. */
export function writeBundle(launcher, bundle) {
  const stem = launcher.replace(/\.js$/, '');
  const filename = `${stem}.bundle.js`;
  const source = asScript(bundle);
  writeFileSync(filename, source);
  const bytecode = bytecodeOf(source, basename(filename));
  writeFileSync(`${stem}.${process.version}-${process.platform}-${process.arch}.bytecode`, bytecode);
}
