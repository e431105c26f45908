/** Column names match whatever their case or Unicode form. Namespaces do not: in VW text, `a` and `A` differ. */
export const foldName = (name: string): string => name.trim().normalize('NFC').toLowerCase();

/** Whether a name, or one of the objects that it is nested in, matches a pattern in which `*` stands for any text. */
export function matches(pattern: string, name: string): boolean {
  const [first, ...parts] = pattern.split('*');
  if (parts.length === 0) return name === pattern || name.startsWith(`${pattern}.`);
  if (!name.startsWith(first)) return false;
  const last = parts.pop() as string;
  let at = first.length;
  for (const part of parts) {
    at = name.indexOf(part, at);
    if (at < 0) return false;
    at += part.length;
  }
  return name.length - last.length >= at && name.endsWith(last);
}
