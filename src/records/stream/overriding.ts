import type { Source } from './source.js';

/** Returns a source that differs from another only in these members. All others, known or not, are the other's. */
export function overriding<Inner extends Source, Members extends object>(
  inner: Inner,
  members: Members,
): Inner & Members {
  return new Proxy(inner, {
    get(target, name) {
      if (Object.hasOwn(members, name)) return Reflect.get(members, name);
      const member = Reflect.get(target, name);
      return typeof member === 'function' ? member.bind(target) : member;
    },
  }) as Inner & Members;
}
