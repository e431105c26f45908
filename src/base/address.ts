/** The default address of the HTTP listener, to which the CLI also sends its commands. */
export const DEFAULT_ADDRESS = '127.0.0.1:9464';

export function splitAddress(text: string): { host: string; port: number } | undefined {
  const match = /^(?:\[([\da-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})$/.exec(text);
  return match && Number(match[3]) <= 65535 ? { host: match[1] ?? match[2], port: Number(match[3]) } : undefined;
}
