// The bundler turns `const` into `var`, which V8 then loads and checks at each use in a hot loop. This turns it back.

const NAME = '[A-Z][A-Z_]+\\d*';
/** In a module that is loaded on demand, a constant is declared at the top level and assigned later. */
const DEFERRED = new RegExp(`^ {4}(${NAME}) = ((?:new Int32Array)?[-+*<() .\\dA-Z_e]+);\\n`, 'gm');

export function withConstants(bundle) {
  const assignments = new Map();
  for (const [, name] of bundle.matchAll(new RegExp(`\\b(${NAME}) [-+*/|&^?]*= `, 'g')))
    assignments.set(name, (assignments.get(name) ?? 0) + 1);
  const hoisted = new Map();
  const isKnown = (value) => (value.match(new RegExp(`\\b${NAME}\\b`, 'g')) ?? []).every((name) => hoisted.has(name));
  return bundle
    .replace(new RegExp(`^var (${NAME}) = `, 'gm'), (old, name) =>
      assignments.get(name) === 1 ? `const ${name} = ` : old,
    )
    .replace(DEFERRED, (old, name, value) => {
      if (assignments.get(name) !== 1 || !isKnown(value)) return old;
      hoisted.set(name, value);
      return '';
    })
    .replace(/^var ([\w$, ]+);$/gm, (_, list) =>
      list
        .split(', ')
        .map((name) => (hoisted.has(name) ? `const ${name} = ${hoisted.get(name)};` : `var ${name};`))
        .join(' '),
    );
}
